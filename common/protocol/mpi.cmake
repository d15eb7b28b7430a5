# What the interceptor's MPI calls and the agent that makes them have in common.
reprise_library(mpi_protocol SOURCES mpi_handles.cc mpi_mailbox.cc mpi_storage.cc USES base)

reprise_library(mpi_state USES protocol)
reprise_schema(mpi_state mpi_state.capnp)
