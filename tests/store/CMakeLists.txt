reprise_test(store_test
  SOURCES memory_file_system.cc save_board_test.cc store_test.cc
  USES checkpoint_store save_board)
