// Waits such as poll fail with EINTR after any handler, which a program need not expect of a signal
// that it never gets. The kernel does not say which call it was, but the C library has just loaded
// its number.
#pragma once

#include <ucontext.h>

#include <cerrno>
#include <cstring>
#include <string_view>

#include "common/base/function_ref.h"

namespace reprise::time_hooks {

// From a handler: has the system call that it interrupted made again, if `chosen` takes its number.
inline void restart_interrupted_call(void* context, FunctionRef<bool(int)> chosen) {
  constexpr greg_t kLoadAndCallBytes = 7;  // mov $NUMBER, %eax; syscall
  constexpr greg_t kPageBytes = 4096;
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  greg_t& next = registers[REG_RIP];
  if (registers[REG_RAX] != -EINTR || next % kPageBytes < kLoadAndCallBytes) return;
  const std::string_view code(reinterpret_cast<const char*>(next - kLoadAndCallBytes),
                              kLoadAndCallBytes);
  int number = 0;
  std::memcpy(&number, &code[1], sizeof number);
  if (code.starts_with('\xb8') && code.ends_with(std::string_view("\0\0\x0f\x05", 4)) &&
      chosen(number))
    next -= kLoadAndCallBytes;
}

}  // namespace reprise::time_hooks
