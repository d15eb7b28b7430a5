reprise_test(failures_test
  SOURCES choice_test.cc formats_test.cc sacct_test.cc times_test.cc
  USES analysis_failures)
