reprise_library(interceptor_contracts
  SOURCES contract.cc cublas.cc cublas_lt.cc cudnn_backend.cc cudnn_graph.cc cudnn_legacy.cc
  USES analysis_footprint cuda_headers)
