set(launch ${MPIEXEC_EXECUTABLE} --oversubscribe --bind-to none --allow-run-as-root)
set(reference ${CMAKE_CURRENT_BINARY_DIR}/reference)
set(properties RESOURCE_LOCK mpirun_sessions TIMEOUT 600)

reprise_library(mpi_transcript SOURCES objects_transcript.cc transcript.cc USES base mpi_headers)
set_source_files_properties(objects_transcript.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(mpi_reference reference.cc)
target_link_libraries(mpi_reference PRIVATE mpi_transcript MPI::MPI_C)

add_executable(mpi_test mpi_test.cc rank.cc requests_test.cc threads_test.cc)
target_compile_options(mpi_test PRIVATE -O0)
target_compile_definitions(mpi_test PRIVATE REFERENCE_PREFIX="${reference}")
target_link_libraries(mpi_test PRIVATE interceptor_mpi agent_mpi mpi_transcript GTest::gtest)

# The order of a reduction changes with the number of ranks, so the bits are compared on more too.
function(compare_with_plain_mpi name ranks filter)
  add_test(NAME ${name}_reference
    COMMAND ${launch} -n ${ranks} $<TARGET_FILE:mpi_reference> ${reference})
  set_tests_properties(${name}_reference PROPERTIES FIXTURES_SETUP ${name} ${properties})
  add_test(NAME ${name}_test
    COMMAND ${launch} -n ${ranks} $<TARGET_FILE:mpi_test> --gtest_filter=${filter})
  set_tests_properties(${name}_test PROPERTIES FIXTURES_REQUIRED ${name} ${properties})
endfunction()
compare_with_plain_mpi(mpi 3 Mpi.*)
compare_with_plain_mpi(mpi_six_ranks 6 *Bits*)

# With threads, collectives take another path through the agent, so every test runs again.
add_test(NAME mpi_threads_test COMMAND ${launch} -n 3 $<TARGET_FILE:mpi_test> threads)
set_tests_properties(mpi_threads_test PROPERTIES FIXTURES_REQUIRED mpi ${properties})
