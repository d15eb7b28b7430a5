add_subdirectory(policy)

reprise_library(decision_log SOURCES service/decision_log.cc USES coordinator_policy checkpoint_events)
target_link_libraries(decision_log PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(decision_log PRIVATE -O0)

reprise_library(coordinator_service
  SOURCES service/agents.cc service/cost_keeper.cc service/doorkeeper.cc service/event_hook.cc
          service/job_disk.cc service/job_driver.cc service/output_relay.cc
          service/placer.cc service/rpc_service.cc service/worker.cc
  USES decision_log protocol_coordinator protocol_rpc checkpoint_catalog checkpoint_collect
       checkpoint_profile analysis_profile)

add_executable(reprise_coordinator service/main.cc)
target_link_libraries(reprise_coordinator PRIVATE coordinator_service)
set_target_properties(reprise_coordinator PROPERTIES
  OUTPUT_NAME reprise-coordinator RUNTIME_OUTPUT_DIRECTORY ${REPRISE_LIBEXEC_DIR})

reprise_library(coordinator_supervisor
  SOURCES probes/probe_cache.cc probes/prober.cc probes/prober_jobs.cc probes/trial.cc
          supervisor/attendance.cc supervisor/casting.cc supervisor/children.cc
          supervisor/device_choice.cc supervisor/host_pool.cc supervisor/injections.cc
          supervisor/input.cc supervisor/installation.cc supervisor/job_directory.cc
          supervisor/job_runtime.cc supervisor/launcher.cc supervisor/launches.cc
          supervisor/local_tier.cc supervisor/meeting.cc supervisor/outer_launch.cc
          supervisor/protection.cc supervisor/report_files.cc supervisor/run.cc
          supervisor/run_options.cc supervisor/site.cc supervisor/slurm.cc supervisor/torchrun.cc
  USES analysis_binary build_info checkpoint_code checkpoint_events checkpoint_process
       checkpoint_profile checkpoint_store coordinator_policy protocol_coordinator protocol_rpc
       rank_variables)
target_link_libraries(coordinator_supervisor PRIVATE nlohmann_json::nlohmann_json cuda_headers)

add_executable(reprise_probe
  probes/program/cycles.cc probes/program/describe.cc probes/program/gpu.cc probes/program/jobs.cc
  probes/program/ceilings.cc probes/program/main.cc probes/program/sharing.cc)
target_link_libraries(reprise_probe PRIVATE agent_memory nlohmann_json::nlohmann_json)
target_compile_options(reprise_probe PRIVATE -O0)
set_target_properties(reprise_probe PROPERTIES
  OUTPUT_NAME reprise-probe RUNTIME_OUTPUT_DIRECTORY ${REPRISE_LIBEXEC_DIR})

# Nothing here runs once per launch, and messages and JSON are slow to optimise.
target_compile_options(coordinator_service PRIVATE -Og)
target_compile_options(coordinator_supervisor PRIVATE -O0)
