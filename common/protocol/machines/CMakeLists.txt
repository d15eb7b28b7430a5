# The two sides of job.capnp, with no I/O, clock or threads.
reprise_library(agent_machine SOURCES agent_machine.cc USES protocol)

reprise_library(protocol_coordinator
  SOURCES coordinator_machine.cc coordinator_machine_cut.cc coordinator_machine_recovery.cc
          coordinator_machine_takeover.cc cut_agreement.cc hang_watch.cc post_office.cc
          progress_ledger.cc recovery_judge.cc save_division.cc
  USES protocol_plan)
# Nothing here runs once per launch, and messages are slow to optimise.
target_compile_options(protocol_coordinator PRIVATE -Og)
# This does run once per chunk, while the job waits.
set_source_files_properties(save_division.cc PROPERTIES COMPILE_OPTIONS -O2)
