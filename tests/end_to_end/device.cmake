set(ptx_90 -gencode arch=compute_90,code=compute_90)
reprise_cuda_program(algorithms programs/algorithms.cu FLAGS ${ptx_90})
reprise_cuda_program(cooperative programs/cooperative.cu FLAGS ${ptx_90})
reprise_cuda_program(volumes programs/volumes.cu)
target_sources(end_to_end_test PRIVATE device_test.cc)
add_dependencies(end_to_end_test algorithms_program cooperative_program volumes_program)

# A minimal toolkit has no NVRTC.
find_library(NVRTC_LIBRARY nvrtc HINTS ${CUDA_ROOT}/lib ${CUDA_ROOT}/lib64)
if(NVRTC_LIBRARY)
  cmake_path(GET NVRTC_LIBRARY PARENT_PATH nvrtc_dir)
  # NVIDIA's wheel does not find its other half by itself.
  find_library(NVRTC_BUILTINS nvrtc-builtins HINTS ${nvrtc_dir} REQUIRED)
  # RUNPATH yields to LD_LIBRARY_PATH, so the CPU device's runtime is still found first.
  reprise_cuda_program(compiled programs/compiled.cu
    FLAGS ${driver} -L${nvrtc_dir} -lnvrtc
          -Xlinker=--enable-new-dtags,-rpath,${nvrtc_dir},--no-as-needed,${NVRTC_BUILTINS})
  add_dependencies(compiled_program cpu_device)
  add_dependencies(end_to_end_test compiled_program)
endif()
