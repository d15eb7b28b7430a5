reprise_library(analysis_footprint
  SOURCES affine.cc allocation_map.cc cell.cc closed_form.cc closed_form_compiler.cc footprint.cc
          form.cc geometry_memory.cc graph_footprint.cc history.cc kernel_summary.cc lattice.cc
          launch_evaluator.cc operation_counter.cc operations.cc patches.cc placement.cc
          range_set.cc region.cc scalars.cc stamped_ranges.cc stream_order.cc surveyor.cc
  USES base)
