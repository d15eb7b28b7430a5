// Driver API: contexts.

#include <algorithm>

#include "cpu_device/driver/flawed.h"
#include "cpu_device/driver/module.h"
#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

CUcontext handle_of(const Context* context) { return driver().contexts.handle_of(context); }

// A null handle means the current context.
Context* given_or_current(CUcontext handle) {
  return handle == nullptr ? context_stack().top() : driver().contexts.find(handle).get();
}

void activate(Context& context) {
  if (context.active) return;
  context.active = true;
  context.id = driver().next_id++;
  context.limits = {{CU_LIMIT_STACK_SIZE, kKiB},
                    {CU_LIMIT_PRINTF_FIFO_SIZE, kMiB},
                    {CU_LIMIT_MALLOC_HEAP_SIZE, 8 * kMiB}};
}

// Destroys everything in the context. A sticky error stays: it belongs to the process.
void deactivate(Call& call, Context& context) {
  context.active = false;
  call.synchronize(context);
  for (const auto& stream : std::vector(context.streams)) {
    driver().streams.remove(stream.get());
    stream->retire();
  }
  context.legacy_stream = nullptr;
  context.thread_streams.clear();
  for (const auto& event : driver().events.all()) {
    if (event->context == &context) driver().events.remove(event.get());
  }
  for (const auto& module : driver().modules.all()) {
    if (module->context == &context) unload(*module);
  }
  driver().memory.remove_all_of(&context);
  context.peers.reset();
}

CUresult push(Context* context) {
  ContextStack& stack = context_stack();
  if (stack.depth == ContextStack::kCapacity) return CUDA_ERROR_OUT_OF_MEMORY;
  stack.entries[stack.depth++] = context;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  ENTER_FOR_DEVICE(device);
  Context& context = *driver().primary_contexts[device];
  RETURN_IF_FAILED(driver().sticky_error);
  RETURN_IF_FAILED(flawed::claim_device(device));
  RETURN_IF_FAILED(give(handle, handle_of(&context)));
  activate(context);
  ++context.retained;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER_FOR_DEVICE(device);
  Context& context = *driver().primary_contexts[device];
  if (context.retained == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--context.retained == 0) deactivate(call, context);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  ENTER_FOR_DEVICE(device);
  deactivate(call, *driver().primary_contexts[device]);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  ENTER_FOR_DEVICE(device);
  const Context& context = *driver().primary_contexts[device];
  RETURN_IF_FAILED(give(flags, context.flags));
  return give(active, context.active);
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  ENTER_FOR_DEVICE(device);
  if ((flags & ~CU_CTX_FLAGS_MASK) != 0) return CUDA_ERROR_INVALID_VALUE;
  driver().primary_contexts[device]->flags = flags;
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext* handle, CUctxCreateParams* params, unsigned flags,
                     CUdevice device) {
  ENTER_FOR_DEVICE(device);
  RETURN_IF_FAILED(driver().sticky_error);
  if (handle == nullptr || (flags & ~CU_CTX_FLAGS_MASK) != 0) return CUDA_ERROR_INVALID_VALUE;
  if (params != nullptr && (params->numExecAffinityParams != 0 || params->cigParams != nullptr)) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  RETURN_IF_FAILED(flawed::claim_device(device));
  auto context = std::make_shared<Context>(Context{.device = device, .flags = flags});
  RETURN_IF_FAILED(push(context.get()));
  activate(*context);
  return give(handle, driver().contexts.add(std::move(context)));
}

CUresult cuCtxDestroy(CUcontext handle) {
  ENTER(kInit);
  const auto context = driver().contexts.find(handle);
  if (!context || !context->active || context->is_primary) return CUDA_ERROR_INVALID_CONTEXT;
  deactivate(call, *context);
  if (context_stack().top() == context.get()) --context_stack().depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  ENTER(kInit);
  return give(handle, handle_of(context_stack().top()));
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  ENTER(kInit);
  Context* context = driver().contexts.find(handle).get();
  if (handle != nullptr && context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (context_stack().depth > 0) --context_stack().depth;
  return context == nullptr ? CUDA_SUCCESS : push(context);
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  ENTER(kInit);
  Context* context = driver().contexts.find(handle).get();
  return context == nullptr ? CUDA_ERROR_INVALID_CONTEXT : push(context);
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  ENTER(kInit);
  if (context_stack().depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (handle != nullptr) *handle = handle_of(context_stack().top());
  --context_stack().depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  ENTER(kInit);
  const Context* context = given_or_current(handle);
  return context == nullptr ? CUDA_ERROR_INVALID_CONTEXT : give(device, context->device);
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  ENTER(kInit);
  const Context* context = given_or_current(handle);
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return context->active ? call.synchronize(*context) : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  ENTER(kInit);
  const Context* context = given_or_current(handle);
  return context == nullptr ? CUDA_ERROR_INVALID_CONTEXT : give(id, context->id);
}

CUresult cuCtxGetApiVersion(CUcontext handle, unsigned* version) {
  constexpr unsigned kContextApiVersion = 3020;
  ENTER(kInit);
  if (given_or_current(handle) == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return give(version, kContextApiVersion);
}

CUresult cuCtxGetFlags(unsigned* flags) {
  ENTER(kContext);
  return give(flags, call.context().flags);
}

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  ENTER(kContext);
  const auto found = call.context().limits.find(limit);
  if (found == call.context().limits.end()) return CUDA_ERROR_UNSUPPORTED_LIMIT;
  return give(value, found->second);
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  ENTER(kContext);
  if (!call.context().limits.contains(limit)) return CUDA_ERROR_UNSUPPORTED_LIMIT;
  call.context().limits[limit] = value;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCacheConfig(CUfunc_cache* config) {
  ENTER(kContext);
  return give(config, call.context().cache_config);
}

CUresult cuCtxSetCacheConfig(CUfunc_cache config) {
  ENTER(kContext);
  call.context().cache_config = config;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  ENTER(kContext);
  if (least != nullptr) *least = kLeastStreamPriority;
  if (greatest != nullptr) *greatest = kGreatestStreamPriority;
  return CUDA_SUCCESS;
}
