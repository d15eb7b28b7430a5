// The symbols that the interceptor exports for cuBLAS, cuBLASLt and cuDNN, made from
// interceptor/contracts/calls.def. No pass is held while the library runs: its own calls of the
// driver are the application's.

#include <dlfcn.h>

#include <atomic>
#include <cstring>

#include "common/base/log.h"
#include "interceptor/contracts/call.h"
#include "interceptor/device/library_call.h"
#include "interceptor/hooks/vendor_routes.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

using contracts::AnyFunction;
using contracts::Arguments;
using contracts::StackWords;

struct Wrapped {
  const char* symbol;
  contracts::Handler* handler;
  bool is_timed;
  std::atomic<void*> looked_up = nullptr;  // What dlsym found.
};

// Set once a function has been handed out unwrapped: what it is told, we do not learn.
constinit std::atomic<bool> lost_track = false;
constinit std::atomic<bool> has_said_so = false;
thread_local bool is_in_library = false;

class RealCall final : public contracts::Call {
 public:
  using Call::Call;

  [[nodiscard]] bool wants_contract() const override {
    if (Pass::held() || !has_session()) return false;
    const Pass pass;
    const msg::RankSettings& settings = session().attachment.settings();
    if (!settings.analysis || settings.listing == msg::ListingChoice::kPtx) return false;
    if (!lost_track) return true;
    if (!has_said_so.exchange(true)) {
      say("rank {}: dlsym has found two versions of a cuBLAS or cuDNN function, so their calls "
          "have no contracts from now on; load only one version",
          pass.rank());
    }
    return false;
  }

  [[nodiscard]] int forward_under(const contracts::Contract& contract) const override {
    LibraryCall call(symbol(), contract);
    const int status = forward();
    if (!call.has_parts()) return status;
    const Pass pass;
    Session& own = session();
    if (status == kSuccess && own.attachment.settings().audit_rate != 0) {
      in_turn_deferring([&](Device& device) {
        // A fault in the call is repaired before its results are compared.
        REPRISE_TRY_CUDA(device.work.settle());
        call.offer(device.auditor, device.recipes, own.gate.is_alone());
        return CUDA_SUCCESS;
      });
    }
    const std::lock_guard lock(own.device.turn);
    call.end(own.device.work, own.device.recipes, status == kSuccess);
    return status;
  }

  [[nodiscard]] bool read_pointers(void* stream, const void* array,
                                   std::span<const void*> pointers) const override {
    bool is_read = false;
    const CUresult result = in_turn_deferring([&](Device& device) {
      const DeviceAddress begin{reinterpret_cast<uintptr_t>(array)};
      const std::optional<DeviceRange> allocation = device.allocations.map().find(begin);
      if (device.captures.any() || !allocation || begin + pointers.size_bytes() > allocation->end)
        return CUDA_SUCCESS;
      const Queue queue = Queue::behind(static_cast<CUstream>(stream), false);
      REPRISE_TRY_CUDA(device.work.wait_if_safe(queue, is_read));
      if (!is_read) return CUDA_SUCCESS;
      REPRISE_TRY_CUDA(REPRISE_CUDA(cuMemcpyDtoHAsync)(
          static_cast<void*>(pointers.data()), raw(begin), pointers.size_bytes(), queue.stream));
      return driver().cuStreamSynchronize(queue.stream);
    });
    return result == CUDA_SUCCESS && is_read;
  }

 private:
  [[nodiscard]] void* find_beside(const char* symbol) const override {
    return route_from(reinterpret_cast<const void*>(real()), symbol).function;
  }
};

int dispatch(const Wrapped& wrapped, const VendorRoute& route, const Arguments& arguments) {
  if (route.function == nullptr) {
    stop_job({std::string(wrapped.symbol) + " is in no library that the program has loaded",
              "install the cuBLAS and cuDNN that the program was built for"});
  }
  const RealCall call(wrapped.symbol, reinterpret_cast<AnyFunction*>(route.function), arguments);
  // What one of these libraries asks of another need not be documented.
  if (route.is_from_vendor || is_in_library || is_forked_child()) return call.forward();
  const CallSpan span(msg::SpanKind::kCall, wrapped.is_timed ? wrapped.symbol : nullptr);
  is_in_library = true;
  const int status = wrapped.handler(call);
  is_in_library = false;
  return status;
}

// What dlsym gives: the handle has chosen the library, whoever calls.
template <Wrapped& kWrapped>
int through_dlsym(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f,
                  double x, double y, StackWords rest) noexcept {
  return dispatch(kWrapped, {kWrapped.looked_up}, {{a, b, c, d, e, f}, {x, y}, rest});
}

}  // namespace

#define REPRISE_WRAP(name, is_timed)                                                          \
  static constinit Wrapped wrapped_##name{#name, contracts::on_##name, is_timed};             \
  extern "C" [[gnu::visibility("default")]] int name(                                         \
      uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, double x, \
      double y, StackWords rest) noexcept {                                                   \
    return dispatch(wrapped_##name, route_from(__builtin_return_address(0), #name),           \
                    {{a, b, c, d, e, f}, {x, y}, rest});                                      \
  }
#define REPRISE_CALL(name) REPRISE_WRAP(name, true)
#define REPRISE_QUIET_CALL(name) REPRISE_WRAP(name, false)
#include "interceptor/contracts/calls.def"
#undef REPRISE_CALL

std::optional<void*> look_up_vendor(void* handle, const char* name, const void* caller) {
  static constexpr std::pair<Wrapped*, AnyFunction*> kAll[] = {
#define REPRISE_CALL(name) {&wrapped_##name, &through_dlsym<wrapped_##name>},
#include "interceptor/contracts/calls.def"
#undef REPRISE_CALL
  };
  if (std::strncmp(name, "cublas", 6) != 0 && std::strncmp(name, "cudnn", 5) != 0)
    return std::nullopt;
  const auto* entry = std::ranges::find_if(
      kAll, [&](const auto& each) { return std::strcmp(each.first->symbol, name) == 0; });
  if (entry == std::end(kAll)) return std::nullopt;

  void* const exported = own_symbol(name);
  void* found = real_dlsym()(handle, name);
  // Programs ask the global scope whether a library is loaded, and our exports must not say yes.
  if (found == exported) found = find_behind_us(name, handle == RTLD_DEFAULT ? caller : nullptr);
  // libcudnn finds its parts in this way, and those find cuBLAS.
  if (found == nullptr || is_vendor_code(caller)) return found;
  void* known = nullptr;
  if (entry->first->looked_up.compare_exchange_strong(known, found) || known == found)
    return reinterpret_cast<void*>(entry->second);
  lost_track = true;
  return found;
}

}  // namespace reprise::interceptor::hooks
