reprise_library(protocol SOURCES channel.cc cut_position.cc run_claim.cc span_ring.cc
  USES base PkgConfig::capnp)
foreach(schema IN ITEMS image job rank trace)
  reprise_schema(protocol ${schema}.capnp)
endforeach()

reprise_library(rank_variables SOURCES rank_variables.cc USES base)
reprise_library(save_board SOURCES save_board.cc USES base)

# What the interceptor's MPI calls and the agent that makes them have in common.
reprise_library(mpi_protocol SOURCES mpi_handles.cc mpi_mailbox.cc mpi_storage.cc USES base)
reprise_library(mpi_state USES protocol)
reprise_schema(mpi_state mpi_state.capnp)

reprise_library(protocol_plan USES protocol)
reprise_schema(protocol_plan plan.capnp)

# Apart from `protocol`, so that the interceptor does not link KJ's event loop.
reprise_library(protocol_rpc_wire USES protocol PkgConfig::capnp_rpc)
reprise_schema(protocol_rpc_wire rpc.capnp WIRE_ONLY)

add_subdirectory(machines)
add_subdirectory(rpc)
