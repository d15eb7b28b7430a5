// Frees the shared memory on the shelf that the application has removed, once nothing holds it.
#pragma once

#include "common/base/fd.h"

namespace reprise::init {

class Sweeper {
 public:
  // For a process whose working directory holds the shelf. Until then it has nothing to do.
  void start();

  // What to poll, and for how long, before sweep_if_due.
  [[nodiscard]] int fd() const;
  [[nodiscard]] int timeout_ms() const;
  void sweep_if_due();

 private:
  [[nodiscard]] bool take_events() const;

  Fd events_;
  bool has_news_ = false;
  Deadline due_ = Deadline::max();
  Clock::duration cost_{};  // Of the last sweep.
};

}  // namespace reprise::init
