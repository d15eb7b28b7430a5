// Sleeping on a word of memory, which may be shared between processes.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace reprise {

// Sleeps while `word` holds `expected`, for at most `timeout`. May return early: check again.
void futex_wait(const std::atomic<uint32_t>& word, uint32_t expected,
                std::chrono::nanoseconds timeout);

void futex_wake_all(const std::atomic<uint32_t>& word);

}  // namespace reprise
