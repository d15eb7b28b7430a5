reprise_library(device_driver SOURCES driver.cc USES base cuda_headers)
reprise_library(device_hash SOURCES hash.cc USES protocol PkgConfig::xxhash)

set(ptx ${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx)
reprise_nvcc(${ptx} kernels.cu FLAGS -ptx)
reprise_library(device_kernels SOURCES kernels.cc ${ptx})
# A compiler cache cannot see what the assembler includes, so this one file goes without it.
set_target_properties(device_kernels PROPERTIES CXX_COMPILER_LAUNCHER "")
set_source_files_properties(kernels.cc PROPERTIES
  OBJECT_DEPENDS ${ptx} COMPILE_DEFINITIONS REPRISE_KERNELS_PTX="${ptx}")
