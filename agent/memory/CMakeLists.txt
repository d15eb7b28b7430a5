reprise_library(agent_memory
  SOURCES chunk_hasher.cc device.cc device_memory.cc device_moves.cc restore.cc saver.cc staging_arena.cc
  USES checkpoint_store device_driver device_hash device_kernels save_board)
