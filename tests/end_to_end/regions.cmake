reprise_cuda_program(regions programs/regions.cu)
reprise_cuda_program(paced programs/paced.cu)
target_sources(end_to_end_test PRIVATE analysis_test.cc)
add_dependencies(end_to_end_test paced_program regions_program)
