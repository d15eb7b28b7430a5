# Objects and not an archive: nothing refers to a hook, so the linker would leave them all out.
add_library(interceptor_files OBJECT change.cc gate.cc hooks.cc memory_hooks.cc shelving.cc)
target_link_libraries(interceptor_files PUBLIC base)
# Fortified headers define open themselves.
target_compile_options(interceptor_files PRIVATE -U_FORTIFY_SOURCE)
