foreach(subject IN ITEMS clone header packages reference tree version)
  add_test(NAME install_${subject}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${subject}_test.py)
  set_tests_properties(install_${subject} PROPERTIES
    TIMEOUT 600 ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})
endforeach()
set_tests_properties(install_packages install_tree PROPERTIES RUN_SERIAL ON)
# It builds the whole product again.
set_tests_properties(install_clone PROPERTIES LABELS release RUN_SERIAL ON TIMEOUT 3600)
