set(headers
  ${CUDA_INCLUDE_DIR}/cudaTypedefs.h ${NCCL_INCLUDE_DIR}/nccl.h ${MPI_C_HEADER_DIR}/mpi.h)
set(folder ${REPRISE_GENERATED_DIR}/common/api)
add_custom_command(OUTPUT ${folder}/table.inc ${folder}/wrappers.inc
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${headers} ${folder}
  DEPENDS generate.py driver.tsv nccl.tsv nccl_later.txt mpi.tsv ${headers} VERBATIM)

reprise_library(api SOURCES entry_points.cc ${folder}/table.inc USES cuda_headers)
