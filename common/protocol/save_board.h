// Which device chunks a save still needs, in memory that the agent shares with the interceptor.
//
// A chunk is safe once the application may overwrite or free it, and then stays safe. There is no
// lock, so either process may die at any moment. Any number of threads may wait at once.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <span>

#include "common/base/fd.h"
#include "common/base/mapping.h"
#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {

class SaveBoard {
 public:
  static constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(120);

  // ---- The interceptor's side

  // `fd` may be closed afterwards.
  static Result<SaveBoard> attach(int fd);

  // Whether every chunk is safe, or the save has failed: nothing need wait any more.
  [[nodiscard]] bool finished() const { return header().finished.load(std::memory_order_acquire); }
  // Whether wait_for would return at once.
  [[nodiscard]] bool is_safe(DeviceRange range) const;
  // Sleeps until the chunks that overlap `range`, in the application's addresses, are safe. Fails
  // if no chunk at all becomes safe for `patience`. The save is then given up, so the caller may go
  // on.
  Status wait_for(DeviceRange range, std::chrono::milliseconds patience = kPatience) const;
  Status wait_for_all(std::chrono::milliseconds patience = kPatience) const;

  // ---- The agent's side

  // `chunks` are those to be saved: in order of address, and disjoint. Indices below refer to them.
  static Result<SaveBoard> create(std::span<const DeviceRange> chunks);
  [[nodiscard]] int fd() const { return fd_.get(); }

  // A chunk that somebody waits for. For one thread only.
  [[nodiscard]] std::optional<size_t> next_wanted();
  [[nodiscard]] bool is_safe(size_t index) const;
  void mark_safe(size_t index) const;
  void finish() const;

  // The bell rings when somebody begins to wait, and at finish(). Read it, look for work, and then
  // sleep with the value read.
  [[nodiscard]] uint32_t bell() const { return header().bell.load(); }
  void sleep(uint32_t bell, std::chrono::milliseconds timeout) const;
  void ring() const;

 private:
  enum class State : uint32_t { kUnsaved, kWanted, kSafe };

  struct Header {
    uint64_t count;
    std::atomic<bool> finished;
    std::atomic<uint32_t> bell;
    std::atomic<uint32_t> requests;  // Times that chunks were marked as wanted.
    std::atomic<uint32_t> progress;  // Moves whenever a waiter should look again.
  };

  struct Entry {
    DeviceRange range;
    std::atomic<State> state;
  };

  [[nodiscard]] Header& header() const { return mapping_.as<Header>(); }
  [[nodiscard]] std::span<Entry> entries() const;
  [[nodiscard]] std::span<Entry> overlapping(DeviceRange range) const;
  void request(std::span<Entry> chunks) const;
  Status wait(std::span<Entry> chunks, std::chrono::milliseconds patience) const;
  void announce() const;

  Mapping mapping_;
  Fd fd_;
  uint32_t requests_seen_ = 0;
  size_t cursor_ = 0;  // No chunk before it was wanted as of `requests_seen_`.
};

}  // namespace reprise
