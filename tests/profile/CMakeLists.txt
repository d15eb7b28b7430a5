reprise_test(profile_test
  SOURCES analyses_test.cc cost_model_test.cc files_test.cc goodput_test.cc operations_test.cc
          steps_test.cc
  USES analysis_profile analysis_summary checkpoint_profile
  NEEDS profile_kernels_ptx)
reprise_ptx(profile_kernels kernels.cu FLAGS -arch=compute_80)

reprise_cuda_program(planted planted.cu MPI NCCL FLAGS -isystem ${NVTX_INCLUDE_DIR} -ldl)

# A module that is loaded for itself, and brings a library with cuBLAS's name for a function.
add_library(product MODULE product.cc)
add_library(many_arguments SHARED many_arguments.cc)
target_link_libraries(product PRIVATE many_arguments)

foreach(name IN ITEMS report page)
  add_test(NAME ${name}_test
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(${name}_test PROPERTIES
    ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR} COST 40 TIMEOUT 900)
endforeach()
