reprise_cuda_program(resumer resumer.cu)

add_test(NAME chaos COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/chaos_test.py -v)
set_tests_properties(chaos PROPERTIES
  COST 200 RESOURCE_LOCK shared_memory TIMEOUT 900 ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})
