# They are linked against the CPU device, and find whichever device's libraries the loader offers.
foreach(api IN ITEMS driver nccl)
  add_executable(conformance_${api} conformance.cc conformance_${api}.cc)
  target_link_libraries(conformance_${api} PRIVATE base cuda_headers device_kernels cpu_cuda)
  target_link_options(conformance_${api} PRIVATE LINKER:--allow-shlib-undefined)
  set_target_properties(conformance_${api} PROPERTIES SKIP_BUILD_RPATH ON)
  add_test(NAME conformance_${api} COMMAND conformance_${api})
  set_tests_properties(conformance_${api} PROPERTIES
    ENVIRONMENT LD_LIBRARY_PATH=${REPRISE_CPU_DEVICE_DIR} TIMEOUT 300)
endforeach()
target_link_libraries(conformance_nccl PRIVATE cpu_nccl)

reprise_cuda_program(features programs/features.cu FLAGS -ldl)
reprise_cuda_program(vendor programs/vendor.cu FLAGS -ldl)

add_test(NAME gpu_bundle COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/bundle_test.py)
set_tests_properties(gpu_bundle PROPERTIES COST 250 TIMEOUT 1500)
