target_sources(end_to_end_test PRIVATE cheap_test.cc)
target_link_libraries(end_to_end_test PRIVATE checkpoint_store)
add_test(NAME end_to_end_cheap COMMAND end_to_end_test --gtest_filter=Cheap*)
set_tests_properties(end_to_end_cheap PROPERTIES RUN_SERIAL ON TIMEOUT 900)
