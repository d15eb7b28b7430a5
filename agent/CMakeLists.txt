add_subdirectory(memory)
add_subdirectory(mpi)

file(GLOB_RECURSE analyser_sources CONFIGURE_DEPENDS
  ../analysis/binary/*.cc ../analysis/binary/*.h ../analysis/summary/*.cc ../analysis/summary/*.h
  ../analysis/footprint/*.cc ../analysis/footprint/*.h ../common/base/image_format.h)
set(analyser_version ${REPRISE_GENERATED_DIR}/agent/analyser_version.cc)
add_custom_command(OUTPUT ${analyser_version}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${analyser_version}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/analyser_version.cmake -- ${analyser_sources}
  DEPENDS analyser_version.cmake ${analyser_sources} VERBATIM)

reprise_library(agent_summaries
  SOURCES analyst.cc summaries.cc summary_cache.cc ${analyser_version}
  USES analysis_summary protocol PkgConfig::xxhash)

reprise_library(agent_watches SOURCES activity.cc gpu_watch.cc process_signs.cc USES protocol)

add_executable(reprise_agent
  agent.cc application.cc ledger.cc local_tier.cc mail.cc main.cc network.cc output.cc sigterm.cc
  tracer.cc)
target_link_libraries(reprise_agent PRIVATE
  agent_watches agent_machine agent_memory agent_mpi agent_summaries analysis_profile checkpoint_code checkpoint_process
  checkpoint_profile checkpoint_sockets protocol_link rank_variables)
set_target_properties(reprise_agent PROPERTIES
  OUTPUT_NAME reprise-agent RUNTIME_OUTPUT_DIRECTORY ${REPRISE_LIBEXEC_DIR})

add_executable(reprise_rank plain_rank.cc)
target_link_libraries(reprise_rank PRIVATE rank_variables)
set_target_properties(reprise_rank PROPERTIES
  OUTPUT_NAME reprise-rank RUNTIME_OUTPUT_DIRECTORY ${REPRISE_LIBEXEC_DIR})
