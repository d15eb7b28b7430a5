reprise_library(analysis_summary
  SOURCES control_flow.cc graph.cc induction.cc module_analysis.cc ptx_arithmetic.cc
          ptx_lowering.cc summarize.cc tracer.cc
  USES analysis_binary analysis_footprint)
