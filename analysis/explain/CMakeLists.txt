# supc++ has the demangler that can be stopped. It comes last, so that it supplies nothing else.
reprise_library(analysis_explain
  SOURCES bounds.cc catalog.cc code_choice.cc condition.cc extent.cc facts.cc file_report.cc
          guards.cc names.cc polynomial.cc samples.cc tally.cc translation.cc workers.cc
  USES analysis_summary stdc++ supc++)
# These take little of the time, and are slow to optimise fully.
set_source_files_properties(catalog.cc code_choice.cc condition.cc extent.cc file_report.cc names.cc
                            samples.cc tally.cc translation.cc workers.cc
  PROPERTIES COMPILE_OPTIONS -Og)
