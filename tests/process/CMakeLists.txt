add_library(file_hooks SHARED)
target_link_libraries(file_hooks PRIVATE interceptor_files)

add_executable(process_subject subject.cc)
target_link_libraries(process_subject PRIVATE Threads::Threads)

reprise_test(process_test
  SOURCES harness.cc process_tree_test.cc file_journal_test.cc outsiders_test.cc
  USES checkpoint_process
  NEEDS file_hooks process_subject)
