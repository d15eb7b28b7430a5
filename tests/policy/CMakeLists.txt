reprise_test(policy_test
  SOURCES course_test.cc decision_test.cc simulator_test.cc training_test.cc
  USES coordinator_service policy_training)
set_tests_properties(policy_test PROPERTIES COST 15)
