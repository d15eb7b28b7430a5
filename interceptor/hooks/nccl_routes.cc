#include "interceptor/hooks/nccl_routes.h"

#include <link.h>

#include <atomic>

#include "interceptor/libraries.h"
#include "interceptor/pass.h"

namespace reprise::interceptor::hooks {
namespace {

// Of NCCL's code. We never unload it, so they are found once. The size is stored last.
constinit std::atomic<uintptr_t> code_start = 0;
constinit std::atomic<uintptr_t> code_bytes = 0;

int note_segment_of(dl_phdr_info* object, size_t /*size*/, void* function) {
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD &&
        reinterpret_cast<uintptr_t>(function) - start < segment.p_memsz) {
      code_start = start;
      code_bytes = segment.p_memsz;
      return 1;
    }
  }
  return 0;
}

// Asks the function in r11 where the call goes, and jumps there with the arguments as they were.
// No function of NCCL takes a floating-point one.
asm(R"(
  .pushsection .text
  .globl reprise_follow_route
  .hidden reprise_follow_route
  .type reprise_follow_route, @function
reprise_follow_route:
  .cfi_startproc
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
  push %\register
  .cfi_adjust_cfa_offset 8
  .endr
  mov 56(%rsp), %rdi
  call *%r11
  mov %rax, %r11
  .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
  pop %\register
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
  .cfi_endproc
  .size reprise_follow_route, .-reprise_follow_route
  .popsection
)");

}  // namespace

bool is_nccl_code(const void* caller, const void* nccl_function) {
  if (code_bytes == 0) dl_iterate_phdr(note_segment_of, const_cast<void*>(nccl_function));
  return reinterpret_cast<uintptr_t>(caller) - code_start < code_bytes;
}

void* reserve_for_nccl(const char* symbol, const char* remedy, const void* caller) {
  void* function = real_symbol(api::Library::kNccl, symbol);
  // Under a pass, a tail call from NCCL has us for its caller.
  if (function == nullptr ||
      !(is_nccl_code(caller, function) || (Pass::held() && !in_reduction_function))) {
    refuse(symbol, remedy);
  }
  return function;
}

}  // namespace reprise::interceptor::hooks
