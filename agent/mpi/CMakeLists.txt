reprise_library(agent_mpi
  SOURCES collectives.cc lineup.cc messages.cc mpi_keeper.cc post.cc request.cc server.cc
  USES protocol)
target_link_libraries(agent_mpi PRIVATE mpi_protocol mpi_state mpi_headers MPI::MPI_C)
