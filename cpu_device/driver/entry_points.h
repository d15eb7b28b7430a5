// Every version of every function of cuda.h, generated from cudaTypedefs.h.
#pragma once

#include <span>

namespace reprise::cpu {

struct EntryPoint {
  const char* base_name;
  int version;  // The CUDA version that introduced it.
  bool per_thread;
  void (*function)();
};

// For one base name: oldest first, and the per-thread variants after the others.
[[nodiscard]] std::span<const EntryPoint> entry_points();

}  // namespace reprise::cpu
