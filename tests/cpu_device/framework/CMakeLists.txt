# Modules that bring their own libraries by an RPATH, as Python's wheels do.
add_library(bundled_nccl SHARED bundled.cc)
set_target_properties(bundled_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
add_library(bundled_cublas SHARED bundled.cc)
set_target_properties(bundled_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION 13)

function(framework_module name)
  add_library(${name} MODULE module.cc)
  target_link_libraries(${name} PRIVATE cuda_headers cpu_cudart -Wl,--no-as-needed bundled_nccl ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${name} PROPERTIES BUILD_RPATH ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
framework_module(plain_module)
framework_module(cublas_module bundled_cublas)

add_executable(interpreter interpreter.cc)
add_dependencies(interpreter plain_module cublas_module)
