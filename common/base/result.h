// Expected failures as values, and invariant checks that stay on in release builds.
//
// An Error says what happened and, where the user can act, what to do about it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace reprise {

struct Error {
  // What a caller that has a choice should do.
  enum class Next : uint8_t {
    kReport,
    kTryLater,          // The state that is in the way may pass by itself.
    kGiveUp,            // What was asked about is gone, so another try is of no use.
    kMendSurroundings,  // The cause is outside the checkpoint, so an older one would fail alike.
    kFreeDeviceMemory,  // Likewise: the device has no room.
  };

  std::string cause;
  std::string remedy;  // Empty when the user can do nothing about it.
  Next next = Next::kReport;

  [[nodiscard]] bool blames_surroundings() const {
    return next == Next::kMendSurroundings || next == Next::kFreeDeviceMemory;
  }
  // "cause; remedy", for one line of diagnostics.
  [[nodiscard]] std::string text() const;
  // The same error, with "`what`: " before its cause.
  [[nodiscard]] Error within(std::string_view what) const;
};

// "`what`: " followed by the description of the current errno.
[[nodiscard]] Error errno_error(std::string_view what, std::string remedy = {});

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

#define REPRISE_CHECK(condition) \
  ((condition) ? void() : ::reprise::check_failed(#condition, __FILE__, __LINE__))

template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  [[nodiscard]] bool ok() const { return state_.index() == 0; }
  explicit operator bool() const { return ok(); }
  [[nodiscard]] const Error& error() const { return std::get<1>(state_); }

  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  T take() { return std::move(**this); }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  [[nodiscard]] bool ok() const { return !error_; }
  explicit operator bool() const { return ok(); }
  [[nodiscard]] const Error& error() const { return error_.value(); }
  void take() const {}

 private:
  std::optional<Error> error_;
};

using Status = Result<void>;

// Yields the value of a Result, or returns its error from the enclosing function.
#define REPRISE_TRY(...)                                     \
  ({                                                         \
    auto reprise_result = (__VA_ARGS__);                     \
    if (!reprise_result.ok()) return reprise_result.error(); \
    reprise_result.take();                                   \
  })

}  // namespace reprise
