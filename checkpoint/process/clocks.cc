#include "checkpoint/process/clocks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <ctime>
#include <sstream>

#include "common/base/fd.h"
#include "common/base/files.h"

namespace reprise {
namespace {

constexpr std::array kClocks{CLOCK_MONOTONIC, CLOCK_BOOTTIME};
constexpr const char* kRecord = "/reprise-clocks.txt";
constexpr const char* kOffsets = "/proc/self/timens_offsets";
constexpr int64_t kSecond = 1'000'000'000;

int64_t nanoseconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

}  // namespace

Status record_clocks(const std::string& image_dir, const ClockLeads& leads) {
  std::string text;
  for (size_t i = 0; i < kClocks.size(); ++i) {
    text += fmt::format("{}\n", nanoseconds_on(kClocks[i]) + leads[i] * kSecond);
  }
  const Fd file = REPRISE_TRY(open_file(image_dir + kRecord, O_WRONLY | O_CREAT | O_EXCL));
  return write_all(file.get(), bytes_of(text));
}

Result<ClockLeads> leads_for(const std::string& image_dir) {
  std::istringstream record(REPRISE_TRY(read_file(image_dir + kRecord)));
  ClockLeads leads{};
  for (size_t i = 0; i < kClocks.size(); ++i) {
    int64_t then = 0;
    if (!(record >> then)) return Error{image_dir + kRecord + " is damaged"};
    leads[i] = std::max<int64_t>(0, (then - nanoseconds_on(kClocks[i]) + kSecond - 1) / kSecond);
  }
  return leads;
}

Status put_clocks_ahead(const ClockLeads& leads) {
  if (leads == ClockLeads{}) return {};
  if (unshare(CLONE_NEWTIME) != 0) {
    return errno_error("the job's clocks would run backwards, and there is no time namespace",
                       kClockRemedy);
  }
  // Offsets count from the host's clocks, and the caller may have some of its own.
  std::istringstream inherited(REPRISE_TRY(read_file(kOffsets)));
  std::string offsets;
  for (size_t i = 0; i < kClocks.size(); ++i) {
    std::string name;
    int64_t seconds = 0;
    int64_t nanoseconds = 0;
    inherited >> name >> seconds >> nanoseconds;
    offsets += fmt::format("{} {} {}\n", kClocks[i], seconds + leads[i], nanoseconds);
  }
  const Fd file = REPRISE_TRY(open_file(kOffsets, O_WRONLY));
  const Status written = write_all(file.get(), bytes_of(offsets));
  if (!written)
    return Error{"cannot set the job's clocks ahead: " + written.error().cause, kClockRemedy};
  return {};
}

}  // namespace reprise
