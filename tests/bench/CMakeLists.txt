add_test(NAME bench COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/bench_test.py)
set_tests_properties(bench PROPERTIES TIMEOUT 300 ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})
