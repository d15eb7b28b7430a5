foreach(suite IN ITEMS hosts slurm)
  add_test(NAME cluster_${suite}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${suite}_test.py -v)
  set_tests_properties(cluster_${suite} PROPERTIES
    COST 150 TIMEOUT 900 SKIP_RETURN_CODE 77 ENVIRONMENT REPRISE_BUILD_DIR=${PROJECT_BINARY_DIR})
endforeach()
