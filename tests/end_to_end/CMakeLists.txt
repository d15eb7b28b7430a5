reprise_cuda_program(stepper programs/stepper.cu MPI)
reprise_cuda_program(exchange programs/exchange.cu MPI NCCL)
reprise_cuda_program(aliasing programs/aliasing.cu)
reprise_cuda_program(aliasing_static programs/aliasing.cu STATIC_RUNTIME)
reprise_cuda_program(pipeline programs/pipeline.cu MPI NCCL)
reprise_cuda_program(threads programs/threads.cu FLAGS --default-stream per-thread)
set(driver -L${REPRISE_CPU_DEVICE_DIR} -l:libcuda.so.1) # Only to link against.
reprise_cuda_program(overlap programs/overlap.cu MPI NCCL FLAGS ${driver})
reprise_cuda_program(routes programs/routes.cu FLAGS ${driver})
add_dependencies(overlap_program cpu_device)
add_dependencies(routes_program cpu_device)

# By the compiler wrapper, which also links MPI's C++ bindings and all that they import.
find_program(MPICXX mpicxx REQUIRED)
add_custom_command(OUTPUT bindings
  COMMAND ${MPICXX} -w -o bindings ${CMAKE_CURRENT_SOURCE_DIR}/programs/bindings.cpp
  DEPENDS programs/bindings.cpp VERBATIM)
add_custom_target(bindings_program ALL DEPENDS bindings)

add_executable(end_to_end_test
  bad_input_test.cc demo_test.cc doctor_test.cc
  faults_test.cc job.cc outside_test.cc process.cc programs_test.cc
  regions_test.cc store_test.cc)
target_compile_options(end_to_end_test PRIVATE -O0)
target_compile_definitions(end_to_end_test PRIVATE REPRISE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(end_to_end_test PRIVATE
  base nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
add_dependencies(end_to_end_test
  aliasing_program aliasing_static_program bindings_program demo_parts exchange_program
  overlap_program pipeline_program routes_program stepper_program threads_program)

# Each is the tests whose names begin with its own.
function(end_to_end_suites)
  foreach(suite IN LISTS ARGN)
    string(TOLOWER ${suite} name)
    add_test(NAME end_to_end_${name} COMMAND end_to_end_test --gtest_filter=${suite}*)
    set_tests_properties(end_to_end_${name} PROPERTIES COST 40 TIMEOUT 900)
  endforeach()
endfunction()
end_to_end_suites(BadInput Demo Doctor Faults Outside Programs Regions Store)
set_tests_properties(end_to_end_programs PROPERTIES COST 200)
set_tests_properties(end_to_end_doctor PROPERTIES COST 100)
set_tests_properties(end_to_end_outside PROPERTIES COST 60 RESOURCE_LOCK shared_memory)

add_test(NAME end_to_end_soak
  COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/bench/soak.py --checkpoints 60 --recoveries 12)
set_tests_properties(end_to_end_soak PROPERTIES TIMEOUT 900)

# Programs and tests for one area of what jobs use.
file(GLOB areas CONFIGURE_DEPENDS *.cmake)
foreach(area IN LISTS areas)
  include(${area})
endforeach()
