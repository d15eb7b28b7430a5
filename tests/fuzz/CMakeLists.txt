# reprise_fuzzer(NAME LIBRARIES...): the fuzzer, with its own build of those libraries under
# AddressSanitizer and UndefinedBehaviorSanitizer.
function(reprise_fuzzer name)
  add_executable(${name} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:fuzz_driver>)
  foreach(library IN LISTS ARGN)
    get_target_property(folder ${library} SOURCE_DIR)
    get_target_property(sources ${library} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
      target_sources(${name} PRIVATE ${source})
      get_source_file_property(definitions ${source} TARGET_DIRECTORY ${library} COMPILE_DEFINITIONS)
      if(definitions)
        target_compile_definitions(${name} PRIVATE ${definitions})
      endif()
    endforeach()
  endforeach()
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name} PRIVATE ${sanitizers} -O0 -D_GLIBCXX_ASSERTIONS)
  target_link_options(${name} PRIVATE ${sanitizers})
  target_link_libraries(${name} PRIVATE analysis_explain)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

add_library(fuzz_driver OBJECT fuzz.cc mutator.cc)
target_link_libraries(fuzz_driver PRIVATE analysis_explain)
target_compile_options(fuzz_driver PRIVATE -Og)

set(files ${PROJECT_BINARY_DIR}/tests/explain)
set(seeds
  ${files}/program.o ${files}/libprogram.a ${files}/libprogram.so ${files}/program.cubin
  ${files}/kernels.cubin ${files}/targets.fatbin ${files}/explain_kernels.ptx
  ${files}/explain_debug.ptx ${PROJECT_BINARY_DIR}/tests/analysis/analysis_kernels.ptx)

# Only the parsers are built again for every run of the tests, and as one file.
reprise_fuzzer(fuzz_parsers analysis_binary)
set_target_properties(fuzz_parsers PROPERTIES EXCLUDE_FROM_ALL OFF UNITY_BUILD ON)
add_dependencies(fuzz_parsers explain_files analysis_kernels_ptx)
add_test(NAME fuzz_test COMMAND fuzz_parsers 0 600 ${seeds})
set_tests_properties(fuzz_test PROPERTIES TIMEOUT 300)

reprise_fuzzer(fuzz_analysis analysis_binary analysis_footprint analysis_summary analysis_explain)
add_custom_target(fuzz COMMAND fuzz_analysis 0 50000 ${seeds} USES_TERMINAL)
add_dependencies(fuzz explain_files analysis_kernels_ptx)
