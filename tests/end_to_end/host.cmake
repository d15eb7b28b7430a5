add_executable(host programs/host.cpp)
target_sources(end_to_end_test PRIVATE host_test.cc)
add_dependencies(end_to_end_test host)
