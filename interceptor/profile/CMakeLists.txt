reprise_library(interceptor_recorder SOURCES call_span.cc recorder.cc USES protocol)
target_compile_options(interceptor_recorder PRIVATE -ftls-model=initial-exec)

add_library(reprise_cublas_timing MODULE cublas.cc)
target_include_directories(reprise_cublas_timing PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(reprise_cublas_timing PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${REPRISE_LIB_DIR})
