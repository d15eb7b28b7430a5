// The span of one library call. The layers beneath the hook add what only they know.
#pragma once

#include "interceptor/profile/recorder.h"

namespace reprise::interceptor {

class CallSpan {
 public:
  // `symbol` must live as long as the process. A null one is not recorded.
  CallSpan(msg::SpanKind kind, const char* symbol) {
    if (symbol != nullptr && recorder::wants(recorder::Level::kCalls)) begin(kind, symbol);
  }
  CallSpan(const CallSpan&) = delete;
  CallSpan& operator=(const CallSpan&) = delete;
  ~CallSpan() {
    if (!name_.empty()) end();
  }

  // This thread's innermost, or null if its call is not being recorded.
  [[nodiscard]] static CallSpan* current() { return innermost; }

  [[nodiscard]] std::string_view name() const { return name_; }
  // Shared with the device's work for the call.
  [[nodiscard]] uint64_t correlation();
  [[nodiscard]] int64_t bytes() const { return bytes_; }
  static void note_bytes(uint64_t bytes) {
    if (innermost != nullptr) innermost->bytes_ += static_cast<int64_t>(bytes);
  }
  static void note_collective(uint64_t communicator, uint64_t sequence) {
    if (innermost != nullptr) innermost->number_ = collective_number(communicator, sequence);
  }
  static uint64_t collective_number(uint64_t communicator, uint64_t sequence) {
    return (communicator + sequence * 0x9e3779b97f4a7c15) << 1 | 1;
  }

 private:
  void begin(msg::SpanKind kind, const char* symbol);
  void end();

  static inline thread_local CallSpan* innermost = nullptr;

  std::string_view name_;
  CallSpan* outer_ = nullptr;
  msg::SpanKind kind_{};
  int64_t begin_ = 0;
  int64_t bytes_ = 0;
  uint64_t correlation_ = 0;
  uint64_t number_ = 0;
};

}  // namespace reprise::interceptor
