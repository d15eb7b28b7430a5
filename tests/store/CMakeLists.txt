reprise_test(store_test
  SOURCES fuzz_test.cc memory_file_system.cc pack_server_test.cc packs_test.cc
          save_board_test.cc store_test.cc
  USES checkpoint_store save_board)
set_tests_properties(store_test PROPERTIES COST 10)

reprise_test(device_memory_test
  SOURCES device_memory_test.cc memory_file_system.cc
  USES agent_memory
  NEEDS cpu_device
  ENVIRONMENT LD_LIBRARY_PATH=${REPRISE_CPU_DEVICE_DIR})
