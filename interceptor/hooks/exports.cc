// The symbols that the interceptor exports for the driver, NCCL and the refused part of MPI, made
// from the tables in common/api, where entry_points.h explains the classes.

#include <cudaTypedefs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interceptor/hooks/graphs.h"
#include "interceptor/hooks/handles.h"
#include "interceptor/hooks/launch.h"
#include "interceptor/hooks/lookup.h"
#include "interceptor/hooks/managed.h"
#include "interceptor/hooks/memory.h"
#include "interceptor/hooks/nccl.h"
#include "interceptor/hooks/nccl_communicators.h"
#include "interceptor/hooks/nccl_routes.h"
#include "interceptor/hooks/pools.h"
#include "interceptor/hooks/tensor_maps.h"
#include "interceptor/hooks/virtual_memory.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

auto local(auto real, auto... args) { return real(args...); }

CUresult pass(auto real, auto... args) {
  return guarded([&] { return real(args...); });
}

CUresult wait(auto real, auto... args) {
  const Pass pass;
  return session().device.waiting([&] { return real(args...); });
}

// A wait that succeeds clears the launches before it of any later fault. Otherwise two faults in
// one long run of unprotected launches would look like one that has come back.
CUresult wait_and_clear(const std::optional<Queue>& only, Issue issue) {
  const Pass pass;
  Session& own = session();
  const uint64_t launches = own.attachment.block().launches();
  REPRISE_TRY_CUDA(own.device.waiting(issue));
  // Never worth waiting for another thread's turn.
  if (const std::unique_lock lock(own.device.turn, std::try_to_lock); lock) {
    own.device.work.clear_suspects(only, launches);
    own.device.profiler.collect();
  }
  return CUDA_SUCCESS;
}

CUresult wait_for_context(auto real, auto... context) {
  return wait_and_clear(std::nullopt, [&] { return real(context...); });
}

CUresult wait_for_stream(auto real, CUstream stream) {
  const Pass pass;
  return wait_and_clear(Queue::current(stream, real.per_thread), [&] { return real(stream); });
}

CUresult reads(auto real, auto... args) {
  return exchange({}, stream_among(args...), real.per_thread, [&] { return real(args...); });
}

CUresult writes(auto real, auto... args) {
  return exchange(kAllMemory, stream_among(args...), real.per_thread,
                  [&] { return real(args...); });
}

void* require(size_t index) {
  void* function = real_function(index);
  if (function == nullptr) {
    stop_job({std::string(api::entry_points()[index].symbol) + " is not in the installed library",
              "install the driver and NCCL that the program was built for"});
  }
  return function;
}

// The calls that the profile shows, beside launches.
struct Traced {
  msg::SpanKind kind = msg::SpanKind::kCall;
  const char* symbol = nullptr;
};

consteval Traced traced(const char* symbol) {
  const std::string_view name = symbol;
  for (const char* wait : {"cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize"}) {
    if (name.starts_with(wait)) return {msg::SpanKind::kWait, symbol};
  }
  for (const char* call : {"cuMemcpy", "cuMemset", "cuMemAlloc", "cuMemFree", "ncclAll", "ncclB",
                           "ncclReduce", "ncclGather", "ncclScatter", "ncclSend", "ncclRecv",
                           "ncclGroupEnd", "ncclCommInit", "ncclCommSplit"}) {
    if (name.starts_with(call)) return {msg::SpanKind::kCall, symbol};
  }
  return {};
}

// The wrapper of every entry point. A call that comes from beneath one of ours is not the
// application's, and carries real handles.
template <typename Return, typename... Args>
Return dispatch(Return (*)(Args...) noexcept, size_t index, bool per_thread, const void* caller,
                Traced as, auto hook, std::type_identity_t<Args>... args) {
  const Real<Return(Args...)> real{reinterpret_cast<Return (*)(Args...)>(require(index)),
                                   per_thread};
  if (Pass::held()) {
    if (in_reduction_function)
      refuse("a CUDA or NCCL call in an MPI reduction's function",
             "combine the operands on the host");
    return real(args...);
  }
  if constexpr (std::is_same_v<Return, CUresult>) {
    // As the driver answers there. The runtime's exit handlers make such calls.
    if (is_forked_child()) return CUDA_ERROR_NOT_INITIALIZED;
  } else if (is_nccl_code(caller, reinterpret_cast<const void*>(real.function))) {
    return real(args...);
  }
  const CallSpan span(as.kind, as.symbol);
  return hook(real, args...);
}

}  // namespace

// The C++ names are our own, as the headers define many of the real ones as macros.
#define REPRISE_EXPORT extern "C" [[gnu::visibility("default")]]

#define REPRISE_WRAPPED(index, symbol, per_thread, hook, Return, parameters, ...)                \
  REPRISE_EXPORT Return wrapped_##symbol parameters noexcept asm(#symbol);                       \
  Return wrapped_##symbol parameters noexcept {                                                  \
    return dispatch(&wrapped_##symbol, index, per_thread, __builtin_return_address(0),           \
                    traced(#symbol),                                                             \
                    [](auto... all) { return hooks::hook(all...); } __VA_OPT__(, ) __VA_ARGS__); \
  }

#define REPRISE_REFUSED(symbol, name, remedy)                   \
  REPRISE_EXPORT void refused_##symbol() noexcept asm(#symbol); \
  void refused_##symbol() noexcept { refuse(name, remedy); }

#include "common/api/wrappers.inc"

// These skip the exit handlers, which would otherwise make a wilful exit look like a crash.
#define REPRISE_EXIT(symbol)                                       \
  REPRISE_EXPORT void leaving_##symbol(int) noexcept asm(#symbol); \
  void leaving_##symbol(int status) noexcept {                     \
    say_goodbye();                                                 \
    for (;;) syscall(SYS_exit_group, status);                      \
  }
REPRISE_EXIT(_exit)
REPRISE_EXIT(_Exit)

}  // namespace reprise::interceptor::hooks
