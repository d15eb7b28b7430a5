// Writes spans for the agent while it wants them.
//
// Any thread may call these, with or without a Pass: a process that has no agent, or is being
// snapshotted, records nothing. While nothing is recorded, asking costs one load.
#pragma once

#include <atomic>
#include <string_view>

#include "common/base/clock.h"
#include "common/protocol/span_ring.h"

namespace reprise::interceptor::recorder {

// Each includes those before it.
enum class Level : uint8_t { kNothing, kJob, kRanges, kCalls, kKernels };

inline constinit std::atomic<Level> current_level = Level::kNothing;

inline bool wants(Level level) { return current_level.load(std::memory_order_relaxed) >= level; }

// Windows are recorded down to `level`. A `patient` recorder waits for room, and others drop spans.
void attach(SpanRing& ring, Level level, bool patient);
void detach();
void forget_in_child();

// The window that the agent has opened begins.
void begin_window();
// A launch has been recorded, which may end the window.
void count_launch();
// Nothing more will come for the window that has ended.
void close_window();

[[nodiscard]] uint64_t new_correlation();
[[nodiscard]] uint16_t this_thread();
// Sets the span's name. Phases and the device's spans are taken outside a window, too.
void add(msg::Span span, std::string_view name);
void add(const msg::MemoryEffect& effect);
// Time that recording took, beyond what add() accounts for.
void charge(int64_t nanoseconds);

}  // namespace reprise::interceptor::recorder
