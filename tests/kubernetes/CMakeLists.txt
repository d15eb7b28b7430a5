add_test(NAME kubernetes_manifests
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/manifests_test.py)
add_test(NAME kubernetes_launcher
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/launcher_test.py)
# The first run downloads the servers.
set_tests_properties(kubernetes_manifests PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
set_tests_properties(kubernetes_launcher PROPERTIES TIMEOUT 120)
