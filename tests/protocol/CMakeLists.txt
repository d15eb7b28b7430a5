reprise_test(protocol_test
  SOURCES agent_machine_test.cc channel_test.cc cut_position_test.cc entry_points_test.cc
          later_agent_test.cc link_version_test.cc
  USES agent_machine api interceptor_messages mpi_protocol)

add_test(NAME classification
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/classification_test.py
          ${CUDA_INCLUDE_DIR}/cudaTypedefs.h ${NCCL_INCLUDE_DIR}/nccl.h ${MPI_C_HEADER_DIR}/mpi.h)
set_tests_properties(classification PROPERTIES TIMEOUT 60)
