reprise_ptx(analysis_kernels kernels.cu FLAGS -arch=compute_75)
reprise_test(analysis_test
  SOURCES launch_test.cc region_test.cc
  USES analysis_summary cpu_device_exec
  NEEDS analysis_kernels_ptx train_program)
