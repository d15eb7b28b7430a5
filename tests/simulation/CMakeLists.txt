add_executable(simulate
  agent.cc application.cc coordinator.cc disk.cc fabric.cc faults.cc gate.cc main.cc
  planted_bugs.cc program.cc referee.cc scheduler.cc world.cc)
target_link_libraries(simulate PRIVATE agent_machine protocol_coordinator)
target_compile_options(simulate PRIVATE -Og -D_GLIBCXX_ASSERTIONS)

add_test(NAME simulation COMMAND simulate --schedules 10000)
add_test(NAME simulation_planted_bugs COMMAND simulate --plant all --schedules 5000)
set_tests_properties(simulation simulation_planted_bugs PROPERTIES TIMEOUT 300)
