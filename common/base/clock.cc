#include "common/base/clock.h"

#include <chrono>
#include <cstdlib>

namespace reprise {

int64_t unix_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

void ClockOffset::refine(int64_t asked, int64_t answer, int64_t answered) {
  const int64_t error = (answered - asked + 1) / 2;
  if (answered < asked || error >= error_nanoseconds) return;
  const int64_t offset = answer - (asked + error);
  *this = {std::abs(offset) <= error ? 0 : offset, error};
}

}  // namespace reprise
