// The figures that an interceptor keeps in memory shared with its agent, which owns that memory.
// They stay readable after the application dies.
#pragma once

#include <atomic>
#include <cstdint>

namespace reprise {

// A number that one thread at a time changes, so it needs no locked instruction.
class Tally {
 public:
  [[nodiscard]] uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(uint64_t amount) { set(get() + amount); }

 private:
  std::atomic<uint64_t> value_;
};

struct RankBlock {
  // Where the application is in its history. The agent sets these back when it rolls back.
  Tally idempotent;
  Tally not_idempotent;
  Tally unknown;
  Tally counted_calls;

  // Totals for the agent's life.
  Tally copied_aside_bytes;
  Tally copy_skipped_bytes;
  Tally replayed_launches;
  Tally save_wait_nanoseconds;
  Tally replay_nanoseconds;

  // The open region.
  Tally region_launches;
  Tally region_copied_bytes;

  // Totals too.
  Tally sampled_launches;
  Tally verified_launches;

  Tally steps;  // That the application has marked.

  [[nodiscard]] uint64_t launches() const {
    return idempotent.get() + not_idempotent.get() + unknown.get();
  }
};

// The variable that names JobPaths::agent_link for the application.
inline constexpr const char* kAgentLinkVariable = "REPRISE_AGENT";

}  // namespace reprise
