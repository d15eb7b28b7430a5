reprise_library(cpu_device_exec
  SOURCES
    addresses.cc async_ops.cc bit_ops.cc builtins.cc compare_ops.cc control_ops.cc convert_ops.cc
    decoder.cc float_ops.cc floats.cc half.cc integer_ops.cc memory_ops.cc operands.cc oracle.cc
    packed_ops.cc program.cc reach.cc recorder.cc scheduler.cc sync_ops.cc tensor_map.cc warp.cc
  USES analysis_binary)
# Registers are read as whatever type an instruction names, and only fma may be fused.
target_compile_options(cpu_device_exec PRIVATE
  -O3 -fopenmp-simd -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math)
