#include "common/base/progress.h"

#include "common/base/log.h"

namespace reprise {

std::string size_text(uint64_t bytes) {
  if (bytes < kMiB) return fmt::format("{:.1f} KiB", static_cast<double>(bytes) / kKiB);
  if (bytes < kGiB) return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / kMiB);
  return fmt::format("{:.1f} GiB", static_cast<double>(bytes) / kGiB);
}

void ProgressLine::show(std::string_view what, uint64_t done_bytes, uint64_t total_bytes) {
  if (Clock::now() < next_ || total_bytes == 0) return;
  next_ = Clock::now() + std::chrono::seconds(10);
  say("{}: {} of {}", what, size_text(done_bytes), size_text(total_bytes));
}

}  // namespace reprise
