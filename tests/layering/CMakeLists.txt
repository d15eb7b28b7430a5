foreach(aspect IN ITEMS Docs Includes Linkage)
  string(TOLOWER layering_${aspect} name)
  add_test(NAME ${name}
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/layering_test.py ${aspect})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 120 ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})
endforeach()
