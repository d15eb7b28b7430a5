# How libraries, tests and CUDA programs are declared.

# reprise_library(NAME SOURCES ... [USES ...]): a static library. Includes are written from the root.
function(reprise_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PUBLIC ${REPRISE_GENERATED_DIR})
  target_link_libraries(${name} PUBLIC ${arg_USES})
endfunction()

# reprise_test(NAME SOURCES ... [USES ...] [NEEDS targets...] [ENVIRONMENT A=b...] [TIMEOUT seconds]):
# a GoogleTest program. It can find built files through REPRISE_BUILD_DIR and REPRISE_SOURCE_DIR.
function(reprise_test name)
  cmake_parse_arguments(arg "" "TIMEOUT" "SOURCES;USES;NEEDS;ENVIRONMENT" ${ARGN})
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  if(REPRISE_SANITIZE)
    math(EXPR arg_TIMEOUT "4 * ${arg_TIMEOUT}")
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0) # Test bodies are slow to optimise and quick to run.
  target_compile_definitions(${name} PRIVATE
    REPRISE_BUILD_DIR="${PROJECT_BINARY_DIR}" REPRISE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  if(arg_NEEDS)
    add_dependencies(${name} ${arg_NEEDS})
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${arg_TIMEOUT} ENVIRONMENT "${arg_ENVIRONMENT}")
endfunction()

# reprise_nvcc(OUTPUT SOURCE [FLAGS ...]): one nvcc command, with its header dependencies tracked.
function(reprise_nvcc output source)
  cmake_parse_arguments(arg "" "" "FLAGS" ${ARGN})
  cmake_path(ABSOLUTE_PATH source)
  add_custom_command(OUTPUT ${output}
    COMMAND ${NVCC} -std=c++20 -O2 -Werror all-warnings -I${PROJECT_SOURCE_DIR}
            -MD -MF ${output}.d -o ${output} ${source} ${arg_FLAGS}
    DEPENDS ${source} DEPFILE ${output}.d VERBATIM)
endfunction()

# reprise_ptx(NAME SOURCE [FLAGS ...]): compiles to NAME.ptx in the current build folder.
function(reprise_ptx name source)
  cmake_parse_arguments(arg "" "" "FLAGS" ${ARGN})
  reprise_nvcc(${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx ${source} FLAGS -ptx ${arg_FLAGS})
  add_custom_target(${name}_ptx ALL DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
endfunction()

# reprise_cuda_program(NAME SOURCE [MPI] [NCCL] [STATIC_RUNTIME] [FLAGS ...]): builds NAME in the
# current build folder as a user would, against NVIDIA's libraries. Its target is NAME_program.
function(reprise_cuda_program name source)
  cmake_parse_arguments(arg "MPI;NCCL;STATIC_RUNTIME" "" "FLAGS" ${ARGN})
  set(flags -Xcompiler=-Wall,-Wextra,-Werror -L${CUDA_ROOT}/lib -L${CUDA_ROOT}/lib64 ${arg_FLAGS})
  if(NOT arg_STATIC_RUNTIME)
    list(APPEND flags -cudart shared)
  endif()
  if(arg_MPI)
    foreach(dir IN LISTS MPI_C_INCLUDE_DIRS)
      list(APPEND flags -isystem ${dir})
    endforeach()
    list(APPEND flags -DOMPI_SKIP_MPICXX ${MPI_C_LIBRARIES})
  endif()
  if(arg_NCCL)
    list(APPEND flags -isystem ${NCCL_INCLUDE_DIR} -L${NCCL_INCLUDE_DIR}/../lib -lnccl)
  endif()
  reprise_nvcc(${CMAKE_CURRENT_BINARY_DIR}/${name} ${source} FLAGS ${flags})
  add_custom_target(${name}_program ALL DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${name})
endfunction()

# reprise_runtime_part(TARGET): for what goes in lib/reprise. Every job copies that folder, and line
# tables would be seven eighths of it.
function(reprise_runtime_part target)
  target_link_options(${target} PRIVATE $<$<CONFIG:Release>:LINKER:--strip-debug>)
endfunction()
