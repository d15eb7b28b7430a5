target_sources(end_to_end_test PRIVATE operator_test.cc trust_test.cc)
target_link_libraries(end_to_end_test PRIVATE protocol_rpc)
end_to_end_suites(Operator Trust)
