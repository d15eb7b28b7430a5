set(launch ${MPIEXEC_EXECUTABLE} -n 3 --oversubscribe --bind-to none --allow-run-as-root)
set(reference ${CMAKE_CURRENT_BINARY_DIR}/reference)

reprise_library(mpi_transcript SOURCES transcript.cc USES base mpi_headers)

add_executable(mpi_reference reference.cc)
target_link_libraries(mpi_reference PRIVATE mpi_transcript MPI::MPI_C)
add_test(NAME mpi_reference COMMAND ${launch} $<TARGET_FILE:mpi_reference> ${reference})
set_tests_properties(mpi_reference PROPERTIES FIXTURES_SETUP mpi_reference TIMEOUT 120)

add_executable(mpi_test mpi_test.cc rank.cc)
target_compile_options(mpi_test PRIVATE -O0)
target_compile_definitions(mpi_test PRIVATE REFERENCE_PREFIX="${reference}")
target_link_libraries(mpi_test PRIVATE interceptor_mpi agent_mpi mpi_transcript GTest::gtest)
add_test(NAME mpi_test COMMAND ${launch} $<TARGET_FILE:mpi_test>)
set_tests_properties(mpi_test PROPERTIES FIXTURES_REQUIRED mpi_reference TIMEOUT 300)
