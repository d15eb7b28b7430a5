reprise_cuda_program(helpful programs/helpful.cu MPI)
reprise_cuda_program(scatter programs/scatter.cu)
target_sources(end_to_end_test PRIVATE api_test.cc corruption_test.cc)
add_dependencies(end_to_end_test helpful_program scatter_program)
end_to_end_suites(Api Corruption)

# The header is for C too.
add_library(header_as_c OBJECT programs/header.c)
target_include_directories(header_as_c PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(header_as_c PRIVATE -std=c99 -pedantic)
