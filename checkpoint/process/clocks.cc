#include "checkpoint/process/clocks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <sstream>

#include "common/base/fd.h"
#include "common/base/files.h"
#include "common/base/futex.h"

namespace reprise {
namespace {

// The kernel's monotonic and boot times, then the record's stamp and its times at the stop.
constexpr const char* kSaved = "/reprise-clocks.txt";
constexpr const char* kOffsets = "/proc/self/timens_offsets";
constexpr int64_t kSecond = 1'000'000'000;

Status make_time_namespace(int64_t monotonic_lead, int64_t boot_lead) {
  if (unshare(CLONE_NEWTIME) != 0) return errno_error("cannot make a time namespace");
  // Offsets count from the host's clocks, and the caller may have some of its own.
  std::istringstream inherited(REPRISE_TRY(read_file(kOffsets)));
  std::string offsets;
  for (const auto& [clock, lead] :
       {std::pair{CLOCK_MONOTONIC, monotonic_lead}, std::pair{CLOCK_BOOTTIME, boot_lead}}) {
    std::string name;
    int64_t seconds = 0;
    int64_t nanoseconds = 0;
    inherited >> name >> seconds >> nanoseconds;
    const std::chrono::nanoseconds offset(seconds * kSecond + nanoseconds + lead);
    const auto whole = std::chrono::floor<std::chrono::seconds>(offset);
    offsets += fmt::format("{} {} {}\n", clock, whole.count(), (offset - whole).count());
  }
  const Fd file = REPRISE_TRY(open_file(kOffsets, O_WRONLY));
  return write_all(file.get(), bytes_of(offsets));
}

}  // namespace

Status TreeClocks::publish() {
  if (mount("reprise", kJobClockFolder, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") != 0) {
    return errno_error(fmt::format("cannot mount the job's clock on {}", kJobClockFolder),
                       "start a container with --privileged");
  }
  const Fd file = REPRISE_TRY(open_file(kJobClockPath, O_RDWR | O_CREAT | O_EXCL));
  // CRIU wants the same mode at a restore, whatever the umask is then.
  if (fchmod(file.get(), S_IRUSR | S_IRGRP | S_IROTH) != 0 ||
      ftruncate(file.get(), sizeof(JobClock)) != 0) {
    return errno_error("cannot make the job's clock");
  }
  void* memory = mmap(nullptr, sizeof(JobClock), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  // A child that could write to it could not be dumped.
  if (memory == MAP_FAILED || madvise(memory, sizeof(JobClock), MADV_DONTFORK) != 0) {
    return errno_error("cannot map the job's clock");
  }
  record_ = new (memory) JobClock{};
  return {};
}

int64_t TreeClocks::kernel_nanoseconds(size_t kind) const {
  timespec now{};
  clock_gettime(JobClock::kIds[kind], &now);
  return now.tv_sec * kSecond + now.tv_nsec + lead_nanoseconds_[kind];
}

void TreeClocks::stop() {
  if (JobClock::is_stopped(record_->stamp)) return;
  ++record_->stamp;  // First, so that no reading that holds is later than ours.
  for (size_t kind = 0; kind < JobClock::kIds.size(); ++kind) {
    record_->stop_nanoseconds[kind] = kernel_nanoseconds(kind) - record_->lag_nanoseconds[kind];
  }
}

void TreeClocks::start() {
  if (!JobClock::is_stopped(record_->stamp)) return;
  for (size_t kind = 0; kind < JobClock::kIds.size(); ++kind) {
    record_->lag_nanoseconds[kind] = kernel_nanoseconds(kind) - record_->stop_nanoseconds[kind];
  }
  ++record_->stamp;
  futex_wake_all(record_->stamp);
}

Status TreeClocks::save(const std::string& image_dir) const {
  std::string text = fmt::format("{}\n{}\n{}\n", kernel_nanoseconds(JobClock::kMonotonic),
                                 kernel_nanoseconds(JobClock::kBoot), record_->stamp.load());
  for (const auto& time : record_->stop_nanoseconds) text += fmt::format("{}\n", time.load());
  const Fd file = REPRISE_TRY(open_file(image_dir + kSaved, O_WRONLY | O_CREAT | O_EXCL));
  return write_all(file.get(), bytes_of(text));
}

Status TreeClocks::load(const std::string& image_dir) {
  const Error damaged{image_dir + kSaved + " is damaged"};
  std::istringstream saved(REPRISE_TRY(read_file(image_dir + kSaved)));
  int64_t monotonic = 0;
  int64_t boot = 0;
  if (!(saved >> monotonic >> boot)) return damaged;
  // An image that ends here has no process that knows of the record.
  if (uint32_t stamp = 0; saved >> stamp) {
    record_->stamp = stamp;
    for (auto& time : record_->stop_nanoseconds) {
      int64_t nanoseconds = 0;
      if (!(saved >> nanoseconds)) return damaged;
      time = nanoseconds;
    }
  }
  monotonic -= kernel_nanoseconds(JobClock::kMonotonic);
  boot -= kernel_nanoseconds(JobClock::kBoot);
  if (const Status made = make_time_namespace(monotonic, boot); !made) {
    // The record alone can hide a jump forward.
    if (monotonic <= 0 && boot <= 0) return {};
    return Error{"the job's clocks would run backwards: " + made.error().cause,
                 "resume on a kernel with CONFIG_TIME_NS, in a container with --privileged",
                 Error::Next::kMendSurroundings};
  }
  lead_nanoseconds_ = {0, monotonic, monotonic, boot};
  return {};
}

}  // namespace reprise
