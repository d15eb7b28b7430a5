add_test(NAME rank_variables
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/variables_test.py)
set_tests_properties(rank_variables PROPERTIES
  RESOURCE_LOCK mpirun_sessions TIMEOUT 600 ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})

add_test(NAME pytorch COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/pytorch_test.py -v)
# The first run installs it.
set_tests_properties(pytorch PROPERTIES
  COST 150 TIMEOUT 1800 ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})
