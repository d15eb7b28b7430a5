cmake_minimum_required(VERSION 3.25)
project(Reprise VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/schemas.cmake)
include(cmake/build_info.cmake)

enable_testing()

# In the order of docs/contributing.md: a folder uses only those before it.
foreach(folder IN ITEMS
    common/base common/api common/protocol common/device
    analysis/binary analysis/footprint analysis/summary analysis/explain analysis/profile
    analysis/failures
    checkpoint/store checkpoint/process checkpoint/catalog
    interceptor agent coordinator cli cpu_device examples tests bench)
  add_subdirectory(${folder})
endforeach()

add_custom_target(demo_parts)
add_dependencies(demo_parts reprise train_program)
