configure_file(programs/talker.py talker.py COPYONLY)
target_sources(end_to_end_test PRIVATE tcp_test.cc)
end_to_end_suites(Tcp)
