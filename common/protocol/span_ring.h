// The memory through which an interceptor hands its spans to its agent, and is told when to record.
//
// One thread at a time may write, and one may read. A record is seen whole or not at all, whenever
// the writer dies.
#pragma once

#include <array>
#include <atomic>

#include "common/base/function_ref.h"
#include "common/protocol/trace.h"

namespace reprise {

struct SpanRing {
  // A name is its id followed by its text.
  enum class Record : uint32_t { kSpan, kName, kEffect };
  static constexpr size_t kCapacityBytes = 4 * kMiB;
  static constexpr size_t kMostNameBytes = 4 * kKiB;

  // False if there is no room.
  [[nodiscard]] bool write(Record record, ByteView first, ByteView second = {});
  void read_all(FunctionRef<void(Record, ByteView)> visit);

  // The agent opens a window by setting these in order. The interceptor counts down, and closes it
  // once it has written all that belongs there.
  std::atomic<uint64_t> launches_left;
  std::atomic<uint64_t> spans_left;
  std::atomic<bool> open;

  // Totals for the agent's life.
  std::atomic<uint64_t> correlations;
  std::atomic<uint64_t> dropped;
  std::atomic<uint64_t> cost_nanoseconds;  // What recording has taken from the application.
  std::atomic<bool> cupti;

  alignas(64) std::atomic<uint64_t> written_bytes;
  alignas(64) std::atomic<uint64_t> read_bytes;
  std::array<std::byte, kCapacityBytes> bytes;
};

[[nodiscard]] uint64_t name_id(std::string_view text);

}  // namespace reprise
