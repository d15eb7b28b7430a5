// Runtime API: peer access, and copies between devices.

#include "cpu_device/runtime/call.h"

using namespace reprise::cpu;

namespace {

Code primary_context(int device, CUcontext& context) {
  CUcontext before = nullptr;
  RETURN_IF_FAILED(DRIVER(cuCtxGetCurrent)(&before));
  RETURN_IF_FAILED(select_device(device));
  RETURN_IF_FAILED(DRIVER(cuCtxGetCurrent)(&context));
  return DRIVER(cuCtxSetCurrent)(before);
}

template <typename... Stream>
Code copy_by(auto copy, void* to, int to_device, const void* from, int from_device, size_t size,
             Stream... stream) {
  CUcontext target = nullptr;
  CUcontext source = nullptr;
  RETURN_IF_FAILED(primary_context(to_device, target));
  RETURN_IF_FAILED(primary_context(from_device, source));
  return copy(address_of(to), target, address_of(from), source, size, stream...);
}

}  // namespace

cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device,
                           size_t size) {
  return IN_CONTEXT(copy_by(DRIVER(cuMemcpyPeer), to, to_device, from, from_device, size));
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t size, cudaStream_t stream) {
  return IN_CONTEXT(
      copy_by(DRIVER(cuMemcpyPeerAsync), to, to_device, from, from_device, size, stream));
}

cudaError_t cudaDeviceEnablePeerAccess(int device, unsigned flags) {
  CUcontext peer = nullptr;
  RETURN_IF_FAILED(IN_CONTEXT(primary_context(device, peer)));
  return finish(DRIVER(cuCtxEnablePeerAccess)(peer, flags));
}

cudaError_t cudaDeviceDisablePeerAccess(int device) {
  CUcontext peer = nullptr;
  RETURN_IF_FAILED(IN_CONTEXT(primary_context(device, peer)));
  return finish(DRIVER(cuCtxDisablePeerAccess)(peer));
}
