# The three programs also cover the three ways in which nvcc stores PTX.
reprise_cuda_program(binary_zstd program.cu FLAGS -arch=sm_75 -compress-mode=size)
reprise_cuda_program(binary_lz4 program.cu FLAGS -arch=compute_80 -compress-mode=speed)
reprise_cuda_program(binary_static program.cu STATIC_RUNTIME
  FLAGS -arch=compute_90 -compress-mode=none -Xlinker=--strip-all)

reprise_test(binary_test
  SOURCES image_test.cc ptx_test.cc
  USES analysis_binary
  NEEDS binary_zstd_program binary_lz4_program binary_static_program)
