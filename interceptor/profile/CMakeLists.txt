reprise_library(interceptor_recorder SOURCES call_span.cc recorder.cc USES protocol)
target_compile_options(interceptor_recorder PRIVATE -ftls-model=initial-exec)

target_sources(reprise_interceptor PRIVATE cupti.cc device_timer.cc nvtx.cc profiler.cc)
