foreach(arch IN ITEMS 80 90a 100a)
  reprise_nvcc(${CMAKE_CURRENT_BINARY_DIR}/sm_${arch}.cubin kernels.cu
    FLAGS -cubin -lineinfo -gencode arch=compute_${arch},code=sm_${arch})
  list(APPEND cubins ${CMAKE_CURRENT_BINARY_DIR}/sm_${arch}.cubin)
endforeach()
add_custom_target(sass_cubins DEPENDS ${cubins})

reprise_test(sass_test
  SOURCES compiled_test.cc listing_test.cc
  USES analysis_summary
  NEEDS sass_cubins)
