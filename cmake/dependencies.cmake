# Finds what deploy/setup.sh installs.

set(REPRISE_DEPS_DIR ${PROJECT_SOURCE_DIR}/.deps CACHE PATH "Where deploy/setup.sh unpacks tools")

find_package(Threads REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
if(BUILD_TESTING)
  find_package(GTest REQUIRED)
endif()
find_package(MPI REQUIRED COMPONENTS C)
find_package(PkgConfig REQUIRED)
pkg_check_modules(capnp REQUIRED IMPORTED_TARGET capnp)
pkg_check_modules(capnp_rpc REQUIRED IMPORTED_TARGET capnp-rpc)
pkg_check_modules(rocksdb REQUIRED IMPORTED_TARGET rocksdb)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)
find_program(CAPNP capnp REQUIRED)

find_program(NVCC nvcc HINTS ${REPRISE_DEPS_DIR}/cuda/bin PATHS /usr/local/cuda/bin REQUIRED)
# What is on the PATH may be a wrapper, so ask it where it really is.
execute_process(COMMAND ${NVCC} --dryrun -E -x cu /dev/null ERROR_VARIABLE nvcc_steps OUTPUT_QUIET)
if(NOT nvcc_steps MATCHES "_HERE_=([^\n]+)")
  message(FATAL_ERROR "${NVCC} does not work; run deploy/setup.sh, and remove the build folder")
endif()
file(REAL_PATH ${CMAKE_MATCH_1} nvcc_dir)
cmake_path(GET nvcc_dir PARENT_PATH CUDA_ROOT)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${CUDA_ROOT}/include REQUIRED)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDA_ROOT}/include ${REPRISE_DEPS_DIR}/cuda/include REQUIRED)
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h
  HINTS ${CUDA_ROOT}/include ${REPRISE_DEPS_DIR}/cuda/include REQUIRED)
find_path(CUPTI_INCLUDE_DIR cupti.h
  HINTS ${CUDA_ROOT}/include ${REPRISE_DEPS_DIR}/cuda/include REQUIRED)

# Headers only: the driver, NCCL and CUPTI are always loaded at run time.
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE
  ${CUDA_INCLUDE_DIR} ${NCCL_INCLUDE_DIR} ${NVTX_INCLUDE_DIR} ${CUPTI_INCLUDE_DIR})

add_library(mpi_headers INTERFACE)
target_include_directories(mpi_headers SYSTEM INTERFACE ${MPI_C_INCLUDE_DIRS})
target_compile_definitions(mpi_headers INTERFACE OMPI_SKIP_MPICXX)
