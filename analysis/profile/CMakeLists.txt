reprise_library(analysis_profile
  SOURCES cost_model.cc device_time.cc goodput.cc intervals.cc profile.cc step_shape.cc steps.cc
          straggler.cc totals.cc trace.cc
  USES protocol analysis_footprint)
