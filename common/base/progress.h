// Sizes for people, and lines that show how far something long has come.
#pragma once

#include <string>

#include "common/base/types.h"

namespace reprise {

// "1.5 GiB".
[[nodiscard]] std::string size_text(uint64_t bytes);

// Says nothing in its first seconds, and then a line now and then.
class ProgressLine {
 public:
  void show(std::string_view what, uint64_t done_bytes, uint64_t total_bytes);

 private:
  Deadline next_ = Clock::now() + std::chrono::seconds(5);
};

}  // namespace reprise
