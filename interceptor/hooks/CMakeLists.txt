# Where calls of the driver, NCCL, cuBLAS, cuDNN and include/reprise.h come in. See exports.cc.
target_sources(reprise_interceptor PRIVATE
  application_calls.cc exports.cc graphs.cc launch.cc lookup.cc memory.cc mpi_buffers.cc nccl.cc
  nccl_communicators.cc nccl_routes.cc pools.cc vendor.cc vendor_routes.cc verdict_lines.cc)
