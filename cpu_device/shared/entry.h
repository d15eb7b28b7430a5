// What the exported functions of the three libraries have in common. Each library has its own copy.
#pragma once

#include <utility>

#define REPRISE_EXPORT extern "C" __attribute__((visibility("default")))

// Defines `name` unless another file of the library does.
#define REPRISE_UNIMPLEMENTED(name) \
  REPRISE_EXPORT __attribute__((weak)) void name() { reprise::cpu::unimplemented(#name); }

// Returns the code of `call` from the enclosing function unless it is success, which is 0 in the
// driver, the runtime and NCCL.
#define RETURN_IF_FAILED(...)                                       \
  do {                                                              \
    if (const auto code_ = (__VA_ARGS__); code_ != 0) return code_; \
  } while (false)

namespace reprise::cpu {

constexpr int kOwnFailureStatus = 125;

// Says that `what` is missing, and ends the process with kOwnFailureStatus.
[[noreturn]] void unimplemented(const char* what);

// Marks a call that came through a _ptds or _ptsz name, where stream 0 is the thread's own.
class PerThreadScope {
 public:
  PerThreadScope() : outer_(std::exchange(active_, true)) {}
  PerThreadScope(const PerThreadScope&) = delete;
  ~PerThreadScope() { active_ = outer_; }

  [[nodiscard]] static bool active() { return active_; }

 private:
  static inline thread_local bool active_ = false;
  bool outer_;
};

}  // namespace reprise::cpu
