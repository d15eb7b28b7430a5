add_executable(host programs/host.cpp)
target_sources(end_to_end_test PRIVATE host_test.cc)
add_dependencies(end_to_end_test host)

add_executable(files programs/files.cpp)
target_link_libraries(files PRIVATE mpi_headers MPI::MPI_C)
target_sources(end_to_end_test PRIVATE files_test.cc)
add_dependencies(end_to_end_test files)
