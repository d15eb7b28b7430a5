#include "interceptor/profile/recorder.h"

#include <cerrno>
#include <mutex>
#include <thread>
#include <unordered_set>

namespace reprise::interceptor::recorder {
namespace {

using namespace std::chrono_literals;

// For two readings of the clock, a lock and a copy.
constexpr uint64_t kRecordNanoseconds = 250;
constexpr size_t kMostNames = 16384;
constexpr auto kPatience = 2s;

struct State {
  std::mutex mutex;
  SpanRing* ring = nullptr;
  Level level = Level::kNothing;
  bool patient = false;
  int64_t since = 0;                   // Spans that began earlier are cut to this.
  std::unordered_set<uint64_t> named;  // In this window.

  void write(SpanRing::Record record, ByteView first, ByteView second = {}) {
    ring->cost_nanoseconds.fetch_add(kRecordNanoseconds, std::memory_order_relaxed);
    if (ring->write(record, first, second)) return;
    const int saved_errno = errno;
    for (const Deadline limit = Clock::now() + kPatience; patient; patient = Clock::now() < limit) {
      std::this_thread::sleep_for(200us);
      errno = saved_errno;
      if (ring->write(record, first, second)) return;
    }
    ++ring->dropped;
  }

  void write(msg::Span span) {
    if (span.kind != msg::SpanKind::kPhase && span.kind < msg::SpanKind::kKernel) {
      if (current_level == Level::kNothing) return;
      span.clipped = span.kind != msg::SpanKind::kLaunch && span.begin < since;
      if (span.clipped) span.begin = since;
      count_down(ring->spans_left);
    }
    write(SpanRing::Record::kSpan, std::as_bytes(std::span(&span, 1)));
  }

  void count_down(std::atomic<uint64_t>& left) {
    if (left != 0) --left;
    if (left != 0) return;
    ring->launches_left = 0;
    current_level = Level::kNothing;
  }
};

State& state() {
  static State& the_state = *new State;  // Exit handlers record too.
  return the_state;
}

template <typename Body>
void if_attached(Body body) {
  State& own = state();
  const std::lock_guard lock(own.mutex);
  if (own.ring != nullptr) body(own);
}

}  // namespace

void attach(SpanRing& ring, Level level, bool patient) {
  State& own = state();
  {
    const std::lock_guard lock(own.mutex);
    own.ring = &ring;
    own.level = level;
    own.patient = patient;
  }
  if (!ring.open) return;
  // The process before may have ended between the window's end and its close.
  ring.launches_left != 0 ? begin_window() : close_window();
}

void detach() {
  if_attached([](State& own) {
    current_level = Level::kNothing;
    own.ring = nullptr;
  });
}

void forget_in_child() { current_level = Level::kNothing; }

void begin_window() {
  if_attached([](State& own) {
    own.named.clear();
    // A window of the whole run also has what began before the process first used the device.
    own.since = own.patient ? 0 : unix_nanoseconds();
    current_level = own.level;
  });
}

void count_launch() {
  if_attached([](State& own) { own.count_down(own.ring->launches_left); });
}

void close_window() {
  if_attached([](State& own) { own.ring->open = false; });
}

uint64_t new_correlation() {
  uint64_t correlation = 0;
  if_attached([&](State& own) { correlation = ++own.ring->correlations; });
  return correlation;
}

uint16_t this_thread() {
  static constinit std::atomic<uint16_t> last = 0;
  static thread_local uint16_t own = 0;
  while (own == 0) own = ++last;
  return own;
}

void add(msg::Span span, std::string_view name) {
  name = name.substr(0, SpanRing::kMostNameBytes);
  span.name = name_id(name);
  if_attached([&](State& own) {
    if (own.named.size() == kMostNames) own.named.clear();
    if (own.named.insert(span.name).second) {
      own.write(SpanRing::Record::kName, std::as_bytes(std::span(&span.name, 1)), bytes_of(name));
    }
    own.write(span);
  });
}

void add(const msg::MemoryEffect& effect) {
  if_attached([&](State& own) {
    own.write(SpanRing::Record::kEffect, std::as_bytes(std::span(&effect, 1)));
  });
}

void charge(int64_t nanoseconds) {
  if_attached([&](State& own) { own.ring->cost_nanoseconds += std::max<int64_t>(nanoseconds, 0); });
}

}  // namespace reprise::interceptor::recorder
