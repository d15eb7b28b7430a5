reprise_library(analysis_summary
  SOURCES argument_layout.cc arithmetic.cc conjecture.cc control_flow.cc cubin_analysis.cc
          data_flow.cc graph.cc idioms.cc induction.cc ir.cc liveness.cc lookup.cc loop_bounds.cc
          module_analysis.cc polynomial.cc promotion.cc ptx_arithmetic.cc ptx_emitter.cc
          ptx_lowering.cc ptx_memory.cc read_back.cc reciprocals.cc references.cc summarize.cc
          tracer.cc sass/banks.cc sass/conditions.cc sass/divisions.cc sass/emitter.cc
          sass/floats.cc sass/flow.cc sass/integers.cc sass/logic.cc sass/long_products.cc
          sass/lowering.cc sass/machine.cc sass/memory.cc sass/pairs.cc sass/terms.cc
          sass/transfers.cc sass/warps.cc
  USES analysis_binary analysis_footprint)
