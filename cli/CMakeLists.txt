add_subdirectory(report)
add_subdirectory(policy)
add_subdirectory(chaos)
add_subdirectory(reference)

reprise_library(cli_command_line SOURCES command_line.cc USES protocol CLI11::CLI11)
target_compile_options(cli_command_line PRIVATE -O0)

add_executable(reprise
  main.cc verbs.cc analyze.cc coordinator_calls.cc doctor.cc host_checks.cc needs.cc profile.cc
  settings.cc)
target_link_libraries(reprise PRIVATE
  cli_chaos cli_policy cli_report analysis_explain coordinator_supervisor checkpoint_catalog checkpoint_collect
  build_info cli_command_line cuda_headers nlohmann_json::nlohmann_json)
target_compile_options(reprise PRIVATE -O0) # CLI11 and JSON are slow to optimise.
set_target_properties(reprise PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${REPRISE_BIN_DIR})

# The parts that it runs.
add_dependencies(reprise
  reprise_coordinator reprise_agent reprise_rank reprise_interceptor reprise_probe cpu_device)
