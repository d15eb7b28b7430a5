# supc++ has the demangler that can be stopped. It comes last, so that it supplies nothing else.
reprise_library(analysis_explain
  SOURCES condition.cc extent.cc facts.cc file_report.cc guards.cc names.cc polynomial.cc
          samples.cc translation.cc
  USES analysis_summary stdc++ supc++)
# No job waits for this code, and it is slow to optimise fully.
target_compile_options(analysis_explain PRIVATE -Og)
