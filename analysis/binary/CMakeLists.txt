reprise_library(analysis_binary
  SOURCES elf.cc fatbin.cc ptx.cc ptx_body.cc ptx_debug.cc ptx_tokens.cc ptx_variables.cc
  USES base PkgConfig::elf PkgConfig::lz4 PkgConfig::zstd)
