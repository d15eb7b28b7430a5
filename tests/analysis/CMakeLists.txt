reprise_ptx(analysis_kernels kernels.cu FLAGS -arch=compute_75)
reprise_nvcc(${CMAKE_CURRENT_BINARY_DIR}/variant.fatbin variant.cu
  FLAGS -fatbin -gencode arch=compute_90a,code=sm_90a -gencode arch=compute_90,code=compute_90)
add_custom_target(analysis_variant DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/variant.fatbin)
reprise_test(analysis_test
  SOURCES launch_test.cc region_test.cc
  USES analysis_summary cpu_device_exec
  NEEDS analysis_kernels_ptx analysis_variant train_program)

reprise_test(evaluator_test
  SOURCES evaluator_test.cc evaluator_model.cc history_test.cc summary_format_test.cc
  USES analysis_footprint)

reprise_ptx(precision_kernels precision_kernels.cu FLAGS -arch=compute_80 -lineinfo)
reprise_ptx(precision_kernels_debug precision_kernels.cu FLAGS -arch=compute_80 -G)
reprise_test(summary_test
  SOURCES precision_test.cc hard_kernel_test.cc
  USES soundness_checker
  NEEDS precision_kernels_ptx precision_kernels_debug_ptx)
