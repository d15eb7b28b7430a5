add_subdirectory(memory)
add_subdirectory(mpi)

add_executable(reprise_agent agent.cc application.cc ledger.cc main.cc output.cc summaries.cc)
target_link_libraries(reprise_agent PRIVATE
  agent_machine agent_memory agent_mpi analysis_summary checkpoint_process protocol_link
  PkgConfig::xxhash)
set_target_properties(reprise_agent PROPERTIES
  OUTPUT_NAME reprise-agent RUNTIME_OUTPUT_DIRECTORY ${REPRISE_LIBEXEC_DIR})
