// Driver API: peer access, and copies between contexts, which need none.

#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

CUresult check_contexts(std::initializer_list<CUcontext> handles, bool wait) {
  ENTER(kContext);
  for (CUcontext handle : handles) {
    const auto context = driver().contexts.find(handle);
    if (!context || !context->active) return CUDA_ERROR_INVALID_CONTEXT;
    if (wait) RETURN_IF_FAILED(call.synchronize(*context));
  }
  return CUDA_SUCCESS;
}

CUresult set_access(CUcontext handle, bool enabled) {
  ENTER(kContext);
  const auto owner = driver().contexts.find(handle);
  if (!owner || !owner->active) return CUDA_ERROR_INVALID_CONTEXT;
  const int device = call.context().device;
  if (owner->device == device) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  if (owner->peers[device] == enabled) {
    return enabled ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
  }
  owner->peers[device] = enabled;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source,
                           size_t size_bytes, CUstream stream) {
  RETURN_IF_FAILED(check_contexts({target, source}, false));
  return cuMemcpyDtoDAsync(to, from, size_bytes, stream);
}

// It follows the earlier work of both contexts, and precedes their later work.
CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source,
                      size_t size_bytes) {
  RETURN_IF_FAILED(check_contexts({target, source}, true));
  RETURN_IF_FAILED(cuMemcpyDtoD(to, from, size_bytes));
  return cuStreamSynchronize(nullptr);
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return flags == 0 ? set_access(peer, true) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) { return set_access(peer, false); }
