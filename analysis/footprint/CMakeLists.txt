reprise_library(analysis_footprint
  SOURCES allocation_map.cc footprint.cc kernel_summary.cc launch_evaluator.cc range_set.cc region.cc
  USES base)
