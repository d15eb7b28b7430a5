// Runs the user's command for each event, one at a time and in order, on a thread of its own. The
// job never waits for it, and nothing that it does changes the job.
#pragma once

#include <atomic>
#include <string>

#include "common/protocol/job_event.h"
#include "coordinator/service/worker.h"

namespace reprise::coordinator {

class EventHook {
 public:
  // An empty `command` is never run.
  EventHook(std::string command, std::string job_directory);

  void post(const JobEvent& event);
  // Gives the commands that are left a while to end.
  void drain(bool in_a_hurry);

 private:
  [[nodiscard]] Status run(const JobEvent& event) const;
  void warn_once(const std::string& trouble);

  const std::string command_;
  const std::string job_directory_;
  std::atomic<size_t> waiting_ = 0;
  std::atomic<bool> has_warned_ = false;
  Worker worker_;
};

}  // namespace reprise::coordinator
