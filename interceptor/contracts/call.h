// One call of the application's to cuBLAS, cuBLASLt or cuDNN, on its way to the real library.
//
// Every parameter of these functions is an integer or a pointer, but for at most two doubles. So
// one signature with more words than any of them takes serves all, in any version of the libraries.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "interceptor/contracts/contract.h"

namespace reprise::interceptor::contracts {

// The words after the six that come in registers.
using StackWords = std::array<uintptr_t, 24>;
using AnyFunction = int(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, double,
                        double, StackWords);

struct Arguments {
  std::array<uintptr_t, 6> words;
  std::array<double, 2> doubles;
  const StackWords& stack;
};

class Call {
 public:
  static constexpr int kSuccess = 0;

  Call(const char* symbol, AnyFunction* real, const Arguments& arguments)
      : symbol_(symbol), real_(real), arguments_(arguments) {}
  virtual ~Call() = default;

  [[nodiscard]] const char* symbol() const { return symbol_; }
  [[nodiscard]] AnyFunction* real() const { return real_; }
  // Makes the call, and gives its status.
  [[nodiscard]] int forward() const {
    const auto& [words, doubles, stack] = arguments_;
    return real_(words[0], words[1], words[2], words[3], words[4], words[5], doubles[0], doubles[1],
                 stack);
  }

  // Calls `function` with this and then the arguments, which it declares as the library does.
  template <typename Result, typename... Parameters>
  Result apply(Result (*function)(const Call&, Parameters...)) const {
    size_t words = 0;
    size_t doubles = 0;
    // Braces evaluate in order.
    const std::tuple<Parameters...> typed{take<Parameters>(words, doubles)...};
    return std::apply([&](auto... all) { return function(*this, all...); }, typed);
  }

  // Calls another function of the same library. False if that fails or is missing.
  template <typename... Parameters>
  [[nodiscard]] bool ask(const char* symbol, Parameters... arguments) const {
    auto* const function = reinterpret_cast<int (*)(Parameters...)>(find_beside(symbol));
    return function != nullptr && function(arguments...) == kSuccess;
  }

  [[nodiscard]] virtual bool wants_contract() const = 0;
  // As forward(), with what the library issues meanwhile taken as one operation.
  [[nodiscard]] virtual int forward_under(const Contract& contract) const = 0;
  // What an array in device memory holds once the stream's work is done. False if it cannot be had.
  [[nodiscard]] virtual bool read_pointers(void* stream, const void* array,
                                           std::span<const void*> pointers) const = 0;

 private:
  // `symbol` lives as long as the process.
  [[nodiscard]] virtual void* find_beside(const char* symbol) const = 0;

  template <typename T>
  T take(size_t& words, size_t& doubles) const {
    if constexpr (std::is_same_v<T, double>) {
      return arguments_.doubles.at(doubles++);
    } else {
      const size_t at = words++;
      const size_t in_registers = arguments_.words.size();
      const uintptr_t word =
          at < in_registers ? arguments_.words[at] : arguments_.stack.at(at - in_registers);
      if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<T>(word);
      } else {
        static_assert(std::is_integral_v<T>);
        return static_cast<T>(word);
      }
    }
  }

  const char* symbol_;
  AnyFunction* real_;
  const Arguments& arguments_;
};

// What is done with a call of one function. It makes the call, and gives its status.
using Handler = int(const Call&);

// `Describe` gives the contract.
template <auto Describe>
int under_contract(const Call& call) {
  if (!call.wants_contract()) return call.forward();
  const Contract contract = call.apply(Describe);
  return contract.exists() ? call.forward_under(contract) : call.forward();
}

// `Note` learns of a call that has succeeded.
template <auto Note>
int noted(const Call& call) {
  const int status = call.forward();
  if (status == Call::kSuccess) call.apply(Note);
  return status;
}

// Once a handle is destroyed, another thread may be given its address.
template <auto Note>
int noted_before(const Call& call) {
  call.apply(Note);
  return call.forward();
}

inline int only_timed(const Call& call) { return call.forward(); }

#define REPRISE_CALL(symbol) Handler on_##symbol;
#include "interceptor/contracts/calls.def"
#undef REPRISE_CALL

// Defines what is done with a function of calls.def.
#define REPRISE_ON(symbol, ...) \
  int on_##symbol(const Call& call) { return __VA_ARGS__(call); }

}  // namespace reprise::interceptor::contracts
