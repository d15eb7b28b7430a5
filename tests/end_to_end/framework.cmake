reprise_cuda_program(framework programs/framework.cu NCCL FLAGS -ldl)

target_sources(end_to_end_test PRIVATE framework_test.cc)
target_link_libraries(end_to_end_test PRIVATE cuda_headers)
add_dependencies(end_to_end_test framework_program)
end_to_end_suites(Framework)
