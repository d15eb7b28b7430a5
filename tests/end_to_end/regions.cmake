reprise_cuda_program(regions programs/regions.cu)
reprise_cuda_program(paced programs/paced.cu)
target_sources(end_to_end_test PRIVATE analysis_test.cc)
add_dependencies(end_to_end_test paced_program regions_program)

reprise_cuda_program(far_pointers programs/far_pointers.cu)
reprise_cuda_program(resets programs/resets.cu FLAGS ${driver})
add_dependencies(resets_program cpu_device)
add_dependencies(end_to_end_test far_pointers_program resets_program)
