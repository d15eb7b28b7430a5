# The CPU device runs the PTX, and `--analysis sass` reads the cubin that was assembled from it.
reprise_cuda_program(aliasing_sm80 programs/aliasing.cu FLAGS -arch=sm_80)
reprise_cuda_program(aliasing_sm90 programs/aliasing.cu FLAGS
  -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90,compute_90])
reprise_cuda_program(aliasing_sm100 programs/aliasing.cu FLAGS
  -gencode=arch=compute_90,code=[sm_100,compute_90])
reprise_cuda_program(tensors programs/tensors.cu FLAGS -arch=sm_90 ${driver})
reprise_cuda_program(strays programs/strays.cu FLAGS -arch=sm_90)
add_dependencies(tensors_program cpu_device)
target_sources(end_to_end_test PRIVATE sass_test.cc)
add_dependencies(end_to_end_test
  aliasing_sm80_program aliasing_sm90_program aliasing_sm100_program strays_program tensors_program)
end_to_end_suites(Sass Footprints)
