// Hooks for the driver's handles: they note where kernels come from, and make sure that no logged
// operation outlives the module, stream or context that it names.
#pragma once

#include "interceptor/hooks/graphs.h"
#include "interceptor/hooks/real.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {

// Runs `issue` and, if it succeeds, `note`.
inline CUresult noting(Issue issue, FunctionRef<void(Device&)> note) {
  return in_turn([&](Device& device) {
    REPRISE_TRY_CUDA(issue());
    note(device);
    return CUDA_SUCCESS;
  });
}

// ---- Modules and kernels

inline CUresult load_module(auto real, auto* module, const void* image, auto... options) {
  const bool embedded = image != nullptr && Modules::is_embedded(image);
  return noting([&] { return real(module, image, options...); },
                [&](Device& device) {
                  device.kernels.add_module(*module, image, embedded);
                  device.kernels.note_kind_of(*module);
                });
}

inline CUresult load_module_file(auto real, auto* module, const char* path, auto... options) {
  return noting([&] { return real(module, path, options...); },
                [&](Device& device) {
                  device.kernels.add_module_file(*module, path);
                  device.kernels.note_kind_of(*module);
                });
}

// A function from a module, or a kernel from a library.
template <typename Handle>
CUresult get_function(auto real, Handle* function, auto module, const char* name) {
  return noting([&] { return real(function, module, name); },
                [&](Device& device) {
                  device.kernels.derive(*function, module, name, std::is_same_v<Handle, CUkernel>);
                  device.kernels.note_kind_of(*function);
                });
}

// The current context's instance of a kernel or a library.
inline CUresult get_instance(auto real, auto* instance, auto original) {
  return noting([&] { return real(instance, original); },
                [&](Device& device) {
                  device.kernels.derive(*instance, original, nullptr, false);
                  device.kernels.note_kind_of(*instance);
                });
}

inline CUresult unload_module(auto real, auto module) {
  return in_turn([&](Device& device) {
    if (const CUresult settled = device.work.settle(); is_fault(settled)) return settled;
    device.kernels.remove_module(module);
    return real(module);
  });
}

// ---- Events

inline CUresult record_event(auto real, CUevent event, CUstream stream, auto... flags) {
  return noting([&] { return real(event, stream, flags...); },
                [&](Device& device) {
                  device.work.lanes().note_record(event, Queue::current(stream, real.per_thread));
                });
}

inline CUresult wait_for_event(auto real, CUstream stream, CUevent event, unsigned flags) {
  return noting([&] { return real(stream, event, flags); },
                [&](Device& device) {
                  device.work.lanes().note_wait(Queue::current(stream, real.per_thread), event);
                });
}

inline CUresult destroy_event(auto real, CUevent event) {
  return noting([&] { return real(event); },
                [&](Device& device) { device.work.lanes().forget(event); });
}

// ---- Streams and contexts

inline CUresult init(auto real, unsigned flags) {
  return noting([&] { return real(flags); }, [](Device& device) { device.initialized = true; });
}

inline CUresult destroy_stream(auto real, CUstream stream) {
  return in_turn([&](Device& device) {
    REPRISE_TRY_CUDA(device.work.forget(stream));
    REPRISE_TRY_CUDA(real(stream));
    device.graph_memory.forget(stream);
    forget_captures([&](const Queue& origin) { return origin.stream == stream; });
    return CUDA_SUCCESS;
  });
}

inline CUresult retain_primary_context(auto real, CUcontext* context, CUdevice ordinal) {
  return noting([&] { return real(context, ordinal); },
                [&](Device& device) {
                  device.primary_contexts[ordinal].handle = *context;
                  ++device.primary_contexts[ordinal].retains;
                });
}

inline CUresult enable_peer_access(auto real, CUcontext peer, unsigned flags) {
  return in_turn([&](Device& device) {
    REPRISE_TRY_CUDA(real(peer, flags));
    return device.allocations.open_to_current_device(peer);
  });
}

// `destroyed` is asked after `issue`, and yields the context that is gone, or null.
inline CUresult end_context(Issue issue, FunctionRef<CUcontext(Device&)> destroyed) {
  const Pass pass;
  // A fault that was handed over must not keep the application from resetting its device.
  (void)session().device.drain();
  return in_turn([&](Device& device) {
    device.work.before_overwrite(kAllMemory);
    device.work.release();
    REPRISE_TRY_CUDA(issue());
    if (CUcontext gone = destroyed(device)) {
      if (device.virtual_memory.lives_in(gone)) {
        refuse("ending a context while memory from cuMemCreate is alive", "release that first");
      }
      forget_captures([&](const Queue& origin) { return origin.context == gone; });
      device.allocations.forget(gone);
      device.managed.forget(gone);
      device.pools.forget_lost();
      device.graph_memory.forget_lost();
      device.kernels.forget(gone);
    }
    return CUDA_SUCCESS;
  });
}

inline CUresult destroy_context(auto real, CUcontext context) {
  return end_context([&] { return real(context); }, [&](Device&) { return context; });
}

inline CUresult reset_primary_context(auto real, CUdevice ordinal) {
  return end_context([&] { return real(ordinal); },
                     [&](Device& device) -> CUcontext {
                       unsigned flags = 0;
                       int active = 1;
                       driver().cuDevicePrimaryCtxGetState(ordinal, &flags, &active);
                       return active ? nullptr : device.primary_contexts[ordinal].handle;
                     });
}

// Libraries retain and release the context as they go. Only the last release can end it.
inline CUresult release_primary_context(auto real, CUdevice ordinal) {
  bool last = false;
  const CUresult result = in_turn([&](Device& device) {
    int& retains = device.primary_contexts[ordinal].retains;
    retains = std::max(retains - 1, 0);
    last = retains == 0;
    return last ? CUDA_SUCCESS : real(ordinal);
  });
  return last ? reset_primary_context(real, ordinal) : result;
}

}  // namespace reprise::interceptor::hooks
