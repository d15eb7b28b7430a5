reprise_library(cli_chaos
  SOURCES chaos.cc comparison.cc event_files.cc fates.cc findings.cc leftovers.cc runner.cc
          schedules.cc terms.cc workspace.cc
  USES analysis_binary analysis_failures checkpoint_catalog cli_policy cli_report coordinator_supervisor)
target_compile_options(cli_chaos PRIVATE -O0) # JSON is slow to optimise, and the time is the job's.
