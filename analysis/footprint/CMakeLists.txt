reprise_library(analysis_footprint
  SOURCES allocation_map.cc cell.cc footprint.cc form.cc kernel_summary.cc lattice.cc
          launch_evaluator.cc operations.cc placement.cc range_set.cc region.cc surveyor.cc
  USES base)
target_sources(analysis_footprint PRIVATE
  affine.cc closed_form.cc closed_form_compiler.cc geometry_memory.cc patches.cc scalars.cc)
target_sources(analysis_footprint PRIVATE graph_footprint.cc stamped_ranges.cc stream_order.cc)
