reprise_test(coordinator_test
  SOURCES advice_test.cc catalog_test.cc hang_watch_test.cc hosts_test.cc
          machine_test.cc options_test.cc output_relay_test.cc ranks_test.cc
  USES coordinator_service coordinator_supervisor nlohmann_json::nlohmann_json)
