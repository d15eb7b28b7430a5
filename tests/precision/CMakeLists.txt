# For bench/precision.py, which may not itself use the CPU device's code.
add_executable(check_recording check_recording.cc)
target_link_libraries(check_recording PRIVATE recorded_launches soundness_checker)

reprise_cuda_program(recorded recorded.cu FLAGS -gencode arch=compute_90,code=compute_90)

add_test(NAME precision COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/precision_test.py)
set_tests_properties(precision PROPERTIES
  TIMEOUT 120 ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})
