# Apart from `protocol`, so that the interceptor does not link KJ's event loop.
reprise_library(protocol_rpc SOURCES coordinator_address.cc rank_line.cc run_claim.cc
  USES protocol PkgConfig::capnp_rpc)
reprise_schema(protocol_rpc rpc.capnp WIRE_ONLY)

reprise_library(protocol_link SOURCES coordinator_link.cc lease.cc USES protocol_rpc)

reprise_library(protocol_coordinator
  SOURCES coordinator_machine.cc coordinator_machine_cut.cc coordinator_machine_recovery.cc
          coordinator_machine_takeover.cc cut_agreement.cc hang_watch.cc
          post_office.cc progress_ledger.cc recovery_judge.cc save_division.cc
  USES protocol)
reprise_schema(protocol_coordinator plan.capnp)
# Nothing here runs once per launch, and messages are slow to optimise.
target_compile_options(protocol_coordinator PRIVATE -Og)
# This does run once per chunk, while the job waits.
set_source_files_properties(save_division.cc PROPERTIES COMPILE_OPTIONS -O2)
