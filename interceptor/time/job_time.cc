#include "interceptor/time/job_time.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

#include "interceptor/time/hook.h"
#include "interceptor/time/kernel.h"

namespace reprise::time_hooks {
namespace {

constinit const JobClock kNeverStopped{};
constinit std::atomic<const JobClock*> mapped = nullptr;

REPRISE_HIDDEN(int, clock_gettime, (clockid_t, timespec*), "clock_gettime")

[[gnu::cold]] const JobClock* map_record() {
  const int saved_errno = errno;
  const long fd = call_kernel(SYS_open, word(kJobClockPath), O_RDONLY | O_CLOEXEC);
  const long address =
      fd < 0 ? -1 : call_kernel(SYS_mmap, 0, sizeof(JobClock), PROT_READ, MAP_SHARED, fd);
  if (fd >= 0) call_kernel(SYS_close, fd);
  const JobClock* found = address == -1 ? &kNeverStopped : pointer<const JobClock>(address);
  if (const JobClock* other = nullptr; !mapped.compare_exchange_strong(other, found)) {
    if (address != -1) call_kernel(SYS_munmap, address, sizeof(JobClock));
    found = other;
  }
  errno = saved_errno;
  return found;
}

// Before the program can use up its descriptors, or change its root.
[[gnu::constructor]] void map_early() { record(); }

[[gnu::cold]] void await_start() {
  const int saved_errno = errno;
  if (const uint32_t stamp = record().stamp; JobClock::is_stopped(stamp)) {
    call_kernel(SYS_futex, word(&record().stamp), FUTEX_WAIT, stamp);
  }
  errno = saved_errno;
}

Time kernel_time(clockid_t clock) {
  timespec now{};
  // The alarm clock is the same clock, but can be read only where there is hardware for it.
  real_clock_gettime(clock == CLOCK_BOOTTIME_ALARM ? CLOCK_BOOTTIME : clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

}  // namespace

const JobClock& record() {
  const JobClock* found = mapped.load(std::memory_order_acquire);
  return *(found != nullptr ? found : map_record());
}

bool takes_checkpoints() { return &record() != &kNeverStopped; }

clockid_t clock_nearest(const timespec* moment) {
  constexpr time_t kThirtyYears = 1'000'000'000;
  return moment != nullptr && moment->tv_sec < kThirtyYears ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

std::optional<Time> try_job_time(clockid_t clock) {
  const JobClock& job = record();
  const JobClock::Kind kind = kind_of(clock).value_or(JobClock::kMonotonic);
  const uint32_t stamp = job.stamp;
  const Time time = kernel_time(clock) - job.lag_nanoseconds[kind];
  // The coarse clock is up to a tick behind the one by which the lag was measured.
  const Time least = kind == JobClock::kWall ? time : job.stop_nanoseconds[kind].load();
  if (JobClock::is_stopped(stamp) || job.stamp != stamp) return std::nullopt;
  return std::max(time, least);
}

Time job_time(clockid_t clock) {
  for (;; await_start()) {
    if (const std::optional<Time> time = try_job_time(clock)) return *time;
  }
}

bool is_thawing() {
  if (record().stamp == 0) return false;
  const std::optional<Time> now = try_job_time(CLOCK_MONOTONIC);
  return !now || *now < record().stop_nanoseconds[JobClock::kMonotonic] + kSecond;
}

int read_clock(clockid_t clock, timespec* now) {
  if (kind_of(clock).value_or(JobClock::kWall) == JobClock::kWall || now == nullptr) {
    return real_clock_gettime(clock, now);
  }
  *now = timespec_of(job_time(clock));
  return 0;
}

}  // namespace reprise::time_hooks
