#include "interceptor/hooks/lookup.h"

#include <dlfcn.h>

#include <atomic>
#include <cctype>
#include <cstring>
#include <string_view>

#include "interceptor/hooks/vendor_routes.h"
#include "interceptor/libraries.h"
#include "interceptor/pass.h"

namespace reprise::interceptor::hooks {
namespace {

std::atomic<void*>& slot_of(size_t index) {
  static auto* const slots = new std::atomic<void*>[api::entry_points().size()]();
  return slots[index];
}

// Runtimes look up every function that they might need, so this is said only when one is called.
[[noreturn]] void refuse_unlisted() {
  refuse("a driver function that Reprise's CUDA headers do not declare",
         "do without graphics interoperation, or build Reprise with the program's CUDA toolkit");
}

[[noreturn]] void refuse_unlisted_nccl() {
  refuse("a NCCL function that Reprise's NCCL headers do not declare",
         "do without it, or build Reprise with the program's NCCL");
}

bool may_be_ours(std::string_view name) {
  for (const std::string_view prefix : {"cu", "nccl", "pnccl"}) {
    if (name.starts_with(prefix) && name.size() > prefix.size()) {
      return std::isupper(static_cast<unsigned char>(name[prefix.size()])) != 0;
    }
  }
  return name.starts_with("MPI_");
}

bool is_in_library(const void* code, std::string_view file_prefix) {
  Dl_info object{};
  if (dladdr(code, &object) == 0 || object.dli_fname == nullptr) return false;
  const std::string_view path = object.dli_fname;
  return path.substr(path.rfind('/') + 1).starts_with(file_prefix);
}

// NCCL's own memory and kernels go with its communicators, and are none of the application's. The
// same holds for its plugins.
bool is_in_nccl(const void* code) { return is_in_library(code, "libnccl"); }

// Returned in two registers.
struct Route {
  void* answer;
  Lookup forward;  // If not null, gives the answer.
};

extern "C" [[gnu::used]] Route reprise_route_dlsym(void* handle, const char* name,
                                                   const void* caller) noexcept {
  const Lookup real = real_dlsym();
  if (handle != RTLD_NEXT && name != nullptr) {
    if (const auto answer = look_up_vendor(handle, name, caller)) return {*answer, nullptr};
  }
  if (handle != RTLD_NEXT && name != nullptr && may_be_ours(name) && !is_in_nccl(caller)) {
    void* ours = own_symbol(name);
    // Programs ask the global scope whether an MPI is loaded, and our exports must not say yes.
    // The failed search leaves its error for dlerror.
    if (ours != nullptr && std::string_view(name).starts_with("MPI_") &&
        real(handle, name) == ours &&
        (handle != RTLD_DEFAULT || dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD) == nullptr) &&
        real(RTLD_NEXT, name) == nullptr) {
      return {nullptr, nullptr};
    }
    if (ours != nullptr && real(handle, name) != nullptr) return {ours, nullptr};
    // A later NCCL's function would take our handles for its own.
    if (void* found = ours == nullptr && std::strstr(name, "nccl") ? real(handle, name) : nullptr;
        found != nullptr && is_in_library(found, "libnccl.so")) {
      return {reinterpret_cast<void*>(&refuse_unlisted_nccl), nullptr};
    }
  }
  return {nullptr, real};
}

// The real dlsym is reached by a jump: it reads its return address to know which object asks, and
// RTLD_NEXT depends on that. One unversioned definition serves both of glibc's versions.
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  mov (%rsp), %rdx
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call reprise_route_dlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  test %rdx, %rdx
  jz 1f
  jmp *%rdx
1:
  ret
  .cfi_endproc
  .size dlsym, .-dlsym
  .popsection
)");

}  // namespace

void* real_function(size_t index) {
  std::atomic<void*>& slot = slot_of(index);
  void* function = slot.load(std::memory_order_relaxed);
  if (function == nullptr) {
    const api::EntryPoint& entry = api::entry_points()[index];
    function = real_symbol(entry.library, entry.symbol);
    slot.store(function, std::memory_order_relaxed);
  }
  return function;
}

void* wrap(const char* name, int version, cuuint64_t flags, void* found,
           FunctionRef<void*(int)> find_as_of) {
  const api::EntryPoint* entry = api::find_driver_entry(
      name, version, (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0);
  // A version later than our headers may have other parameters.
  if (entry == nullptr || (version > CUDA_VERSION && find_as_of(CUDA_VERSION) != found)) {
    return reinterpret_cast<void*>(&refuse_unlisted);
  }
  void* ours = own_symbol(entry->symbol);
  if (found != ours) slot_of(entry - api::entry_points().data()).store(found);
  return ours;
}

}  // namespace reprise::interceptor::hooks
