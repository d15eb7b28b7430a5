// Turns a function of one lane's values into a handler for a whole warp.
#pragma once

#include <type_traits>
#include <utility>

#include "cpu_device/exec/warp.h"

#ifdef __x86_64__
#define REPRISE_FAST_HOST __attribute__((target("avx2,fma,bmi2")))
#else
#define REPRISE_FAST_HOST
#endif

namespace reprise::exec {

inline bool is_fast_host() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

// The same handler, compiled for the hosts that is_fast_host() accepts.
template <Handler kHandler>
[[gnu::flatten]] REPRISE_FAST_HOST bool on_fast_host(const Op& op, Warp& warp, Mask lanes) {
  return kHandler(op, warp, lanes);
}

// `Function` is a lambda without captures, whose parameters and result have 32 or 64 bits.
template <typename Function, typename Signature = decltype(&Function::operator())>
struct Lanewise;

template <typename Function, typename Value, typename... Inputs>
struct Lanewise<Function, Value (Function::*)(Inputs...) const> {
  static_assert(sizeof(Value) >= 4 && ((sizeof(Inputs) >= 4) && ...));
  static constexpr bool kWideResult = sizeof(Value) == 8;
  static constexpr std::array<bool, sizeof...(Inputs)> kWideInputs = {(sizeof(Inputs) == 8)...};

  // Computes all 32 lanes, which vectorises, so the function must be harmless on any input.
  static bool all(const Op& op, Warp& warp, Mask lanes) {
    const bool spares_none = (warp.live & ~lanes) == 0;
    Value* out =
        spares_none ? warp.lanes<Value>(op.result) : reinterpret_cast<Value*>(warp.scratch.data());
    compute_all(op, warp, out, std::index_sequence_for<Inputs...>());
    if (!spares_none) warp.keep_scratch(op.result, lanes);
    return true;
  }

  static bool each(const Op& op, Warp& warp, Mask lanes) {
    compute_each(op, warp, lanes, std::index_sequence_for<Inputs...>());
    return true;
  }

 private:
  static void loop(Value* out, const Inputs*... in) {
#pragma omp simd
    for (size_t lane = 0; lane < kLanes; ++lane) out[lane] = Function()(in[lane]...);
  }

  template <size_t... kIndex>
  static void compute_all(const Op& op, Warp& warp, Value* out, std::index_sequence<kIndex...>) {
    loop(out, warp.lanes<Inputs>(op.sources[kIndex])...);
  }

  template <size_t... kIndex>
  static void compute_each(const Op& op, Warp& warp, Mask lanes, std::index_sequence<kIndex...>) {
    for (const unsigned lane : LanesOf{lanes}) {
      warp.lanes<Value>(op.result)[lane] =
          Function()(warp.lanes<Inputs>(op.sources[kIndex])[lane]...);
    }
  }
};

}  // namespace reprise::exec
