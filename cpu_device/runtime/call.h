// What every runtime call does: start the driver, bind a context, and keep the last error.
//
// The runtime does all its work through documented driver calls, so an interceptor beneath it sees
// everything. It makes none while a program loads or exits.
#pragma once

#include <cstdint>

#include "cpu_device/shared/driver_client.h"

// Evaluates `expression` once the driver has started, or once a context is current too, and gives
// the outcome as the result of a runtime call.
#define WITH_DRIVER(...) \
  ::reprise::cpu::finish_after(::reprise::cpu::start_driver(), [&] { return __VA_ARGS__; })
#define IN_CONTEXT(...) \
  ::reprise::cpu::finish_after(::reprise::cpu::bind_context(), [&] { return __VA_ARGS__; })

namespace reprise::cpu {

// A CUresult or a cudaError_t: where both have an error, it has the same number.
using Code = int;

Code start_driver();
// Makes a device's primary context current.
Code select_device(int device);
// Leaves a usable context current: the one that is, or else device 0's primary context.
Code bind_context();
// The current context's device, or 0. Makes no context.
Code current_device(int& device);
Code reset_device();

// Notes an error for cudaGetLastError.
cudaError_t finish(Code code);

template <typename Body>
cudaError_t finish_after(Code preparation, Body body) {
  return finish(preparation != cudaSuccess ? preparation : body());
}

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline CUdeviceptr* as_address(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

// Of the side of a copy of `kind` that is on the host in a copy of `kind_with_host_here`.
inline CUmemorytype memory_type(cudaMemcpyKind kind, cudaMemcpyKind kind_with_host_here) {
  if (kind == cudaMemcpyDefault) return CU_MEMORYTYPE_UNIFIED;
  return kind == kind_with_host_here || kind == cudaMemcpyHostToHost ? CU_MEMORYTYPE_HOST
                                                                     : CU_MEMORYTYPE_DEVICE;
}

}  // namespace reprise::cpu
