// Has the kernel kill this process unless it is renewed in time, even if the process is stopped or
// stuck. The application goes with its agent. So whoever has not heard from an agent for as long as
// its lease knows that the rank writes nothing more.
#pragma once

#include <ctime>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {

class Lease {
 public:
  // It runs out only once a time has been set. There is no way to give it back.
  static Result<Lease> make();
  void end_at(Deadline end) const;

 private:
  timer_t timer_{};
};

}  // namespace reprise
