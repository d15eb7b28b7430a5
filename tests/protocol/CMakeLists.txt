reprise_test(protocol_test
  SOURCES agent_machine_test.cc channel_test.cc cut_position_test.cc entry_points_test.cc
  USES agent_machine api)
