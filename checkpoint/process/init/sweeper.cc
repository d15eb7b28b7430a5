#include "checkpoint/process/init/sweeper.h"

#include <fmt/core.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/base/directory.h"
#include "common/base/shelf.h"

namespace reprise::init {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kAfterNews = 10ms;
// No event tells of a reader's close, since a sweep's own would be one.
constexpr Clock::duration kWithoutNews = 2s;
constexpr int kRestsPerSweep = 200;

std::string folder() { return fmt::format(".{}{}", shelf::kName, shelf::kRemoved); }

}  // namespace

void Sweeper::start() {
  events_.reset(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  inotify_add_watch(events_.get(), folder().c_str(), IN_CLOSE_WRITE | IN_MOVED_TO);
  due_ = Clock::now() + kWithoutNews;
}

int Sweeper::fd() const { return has_news_ ? -1 : events_.get(); }

int Sweeper::timeout_ms() const {
  if (due_ == Deadline::max()) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(due_ - Clock::now());
  return static_cast<int>(std::max(left, 0ms).count());
}

bool Sweeper::take_events() const {
  std::array<char, 16 * kKiB> ignored;
  bool any = false;
  while (read(events_.get(), ignored.data(), ignored.size()) > 0) any = true;
  return any;
}

void Sweeper::sweep_if_due() {
  const Deadline now = Clock::now();
  if (take_events() && !std::exchange(has_news_, true)) {
    due_ = now + std::max(kAfterNews, kRestsPerSweep * cost_);
  }
  if (now < due_) return;
  if (const Result<std::vector<std::string>> names = list_directory(folder())) {
    for (const std::string& name : *names) {
      const std::string path = fmt::format("{}/{}", folder(), name);
      if (!shelf::is_held(path)) unlink(path.c_str());
    }
  }
  cost_ = Clock::now() - now;
  has_news_ = false;
  due_ = Clock::now() + std::max(kWithoutNews, kRestsPerSweep * cost_);
}

}  // namespace reprise::init
