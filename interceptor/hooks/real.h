// The first argument of every hook: the function that the application meant to call.
#pragma once

#include <cuda.h>

#include <type_traits>

namespace reprise::interceptor::hooks {

template <typename Function>
struct Real {
  Function* function;
  bool per_thread;  // Whether a null stream is the calling thread's own.

  template <typename... Args>
  auto operator()(Args... args) const {
    return function(args...);
  }
};

// The argument that is a stream, or the null stream if there is none.
template <typename... Args>
CUstream stream_among(Args... args) {
  CUstream stream = nullptr;
  [[maybe_unused]] const auto consider = [&](auto argument) {
    if constexpr (std::is_same_v<decltype(argument), CUstream>) stream = argument;
  };
  (consider(args), ...);
  return stream;
}

}  // namespace reprise::interceptor::hooks
