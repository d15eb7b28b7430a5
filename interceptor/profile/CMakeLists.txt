reprise_library(interceptor_recorder SOURCES call_span.cc recorder.cc USES protocol)
target_compile_options(interceptor_recorder PRIVATE -ftls-model=initial-exec)
