cmake_minimum_required(VERSION 3.25)
project(Reprise VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Keeps unmodified CUDA, NCCL and MPI jobs alive through faults")

option(BUILD_TESTING "Configure the tests and the benchmarks" ON)
option(REPRISE_INSTALL_CRIU "Install the private CRIU, which is under the GPL, if set-up fetched it" ON)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/schemas.cmake)
include(cmake/build_info.cmake)

# In the order of docs/contributing.md: a folder uses only those before it.
foreach(folder IN ITEMS
    common/base common/api common/protocol common/device
    analysis/binary analysis/footprint analysis/summary analysis/explain analysis/profile
    analysis/failures
    checkpoint/store checkpoint/process checkpoint/catalog
    interceptor agent coordinator cli cpu_device)
  add_subdirectory(${folder})
endforeach()
include(cmake/install.cmake)
include(cmake/packages.cmake)

add_subdirectory(examples)
add_custom_target(demo_parts)
add_dependencies(demo_parts reprise train_program)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
