// Does independent tasks on several threads, within a bound on the code that is unpacked at once.
#pragma once

#include <functional>
#include <string_view>

#include "common/base/types.h"

namespace reprise::explain {

struct Task {
  uint64_t held_bytes = 0;  // Of code, while it runs.
  uint64_t code_bytes = 0;  // That it gets through.
  std::function<void()> run;
};

struct Workers {
  size_t threads = 1;
  // Called after each task, by one thread at a time.
  std::function<void(std::string_view what, uint64_t done_bytes, uint64_t total_bytes)> progress;

  // Tasks start in order. Together they hold no more than one module may, unless one runs alone.
  void run(std::string_view what, std::span<const Task> tasks) const;
};

// The cores that this process may use.
[[nodiscard]] size_t usable_cores();

}  // namespace reprise::explain
