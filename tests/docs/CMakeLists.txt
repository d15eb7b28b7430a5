add_test(NAME docs COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/docs_test.py)
set_tests_properties(docs PROPERTIES
  TIMEOUT 120 ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})
