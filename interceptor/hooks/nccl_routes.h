// NCCL calls some of its own exported functions, also from threads of its own, and the loader binds
// those calls to our exports. They carry real handles, and must reach NCCL untouched.
#pragma once

namespace reprise::interceptor::hooks {

// Whether `caller` is code of the library that holds `nccl_function`.
[[nodiscard]] bool is_nccl_code(const void* caller, const void* nccl_function);

// NCCL's `symbol`, if NCCL is the caller. Otherwise refuses the call.
[[nodiscard]] void* reserve_for_nccl(const char* symbol, const char* remedy, const void* caller);

}  // namespace reprise::interceptor::hooks

// Exports `symbol` for NCCL's own use alone. Its parameters need not be known.
#define REPRISE_REFUSED_OUTSIDE_NCCL(symbol, remedy)                                   \
  extern "C" [[gnu::used]] void* reprise_route_##symbol(const void* caller) noexcept { \
    return reserve_for_nccl(#symbol, remedy, caller);                                  \
  }                                                                                    \
  asm(".pushsection .text; .globl " #symbol "; .type " #symbol ", @function; " #symbol \
      ": endbr64; lea reprise_route_" #symbol                                          \
      "(%rip), %r11; jmp reprise_follow_route; .popsection");
