reprise_library(analysis_binary
  SOURCES cubin.cc disassembler.cc elf.cc elf_file.cc fatbin.cc loaded_code.cc ptx.cc ptx_body.cc
          ptx_debug.cc ptx_tokens.cc ptx_variables.cc sass.cc
  USES base PkgConfig::elf PkgConfig::lz4 PkgConfig::zstd)
