# Objects and not an archive: nothing refers to a hook, so the linker would leave them all out.
add_library(interceptor_time OBJECT
  alarms.cc clocks.cc deadlines.cc handlers.cc job_time.cc system_calls.cc timeouts.cc
  transfers.cc)
target_link_libraries(interceptor_time PUBLIC base)
# Fortified headers define some of these functions themselves.
target_compile_options(interceptor_time PRIVATE -U_FORTIFY_SOURCE -ftls-model=initial-exec)
