// System calls that pass no hook and need no lookup, so they are safe at any moment.
#pragma once

#include <cerrno>

namespace reprise::time_hooks {

inline long word(const void* address) { return reinterpret_cast<long>(address); }

template <typename T>
T* pointer(long word) {
  return reinterpret_cast<T*>(word);
}

// As the C library's `syscall`.
inline long call_kernel(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                        long f = 0) {
  constexpr long kLastError = 4095;
  long result = number;
  asm volatile("mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall"
               : "+a"(result)
               : "D"(a), "S"(b), "d"(c), "g"(d), "g"(e), "g"(f)
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  if (result >= 0 || result < -kLastError) return result;
  errno = static_cast<int>(-result);
  return -1;
}

}  // namespace reprise::time_hooks
