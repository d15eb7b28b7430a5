target_sources(end_to_end_test PRIVATE policy_test.cc)
target_link_libraries(end_to_end_test PRIVATE policy_simulation)
add_test(NAME end_to_end_policy COMMAND end_to_end_test --gtest_filter=Placement*)
set_tests_properties(end_to_end_policy PROPERTIES RUN_SERIAL ON TIMEOUT 900)
