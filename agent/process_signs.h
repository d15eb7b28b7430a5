// What /proc shows of whether an application's processes are getting anywhere. Reprise's own
// threads in them are left out.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace reprise {

struct ProcessSigns {
  // Totals of the threads that live now.
  std::chrono::nanoseconds processor_time{};
  uint64_t moved_bytes = 0;

  bool busy = false;  // A thread waits for storage, or is held by a debugger.
  bool stopped = false;
  bool sleeps = false;  // In a wait that a timer or some input would end.
};

// `proc_folder` is that of the tree's own PID namespace.
[[nodiscard]] ProcessSigns read_process_signs(const std::string& proc_folder);

}  // namespace reprise
