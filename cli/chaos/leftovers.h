// Finds the processes, shared memory and mounts that a run has left behind.
#pragma once

#include <set>
#include <string>

#include "coordinator/supervisor/children.h"

namespace reprise::cli::chaos {

class Leftovers {
 public:
  // With `isolate` and the right to, this process gets mounts and a /dev/shm of its own, so that
  // all that appears there is the job's. Otherwise what other programs may have made is passed
  // over: shared memory that is in use or another user's, and mounts outside `folder`.
  Leftovers(std::string folder, bool isolate);

  // Before a run.
  void note();
  // After it: names what is new, or nothing, and removes what is certain to be the job's.
  Result<std::string> clear(Children& children) const;

 private:
  [[nodiscard]] std::set<std::string> new_memory(Children& children) const;

  std::string folder_;
  bool isolated_ = false;
  std::set<std::string> processes_;
  std::set<std::string> memory_;
  std::set<std::string> mounts_;
};

}  // namespace reprise::cli::chaos
