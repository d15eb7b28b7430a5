// Hooks that make, describe and end NCCL communicators, and for NCCL's buffers.
#pragma once

#include "interceptor/hooks/nccl.h"

namespace reprise::interceptor::hooks {

ncclResult_t make_unique_id(ncclUniqueId* id);
// In `context`, or else in the current one.
ncclResult_t make_communicator(ncclComm_t* handle, int ranks, const ncclUniqueId& id, int rank,
                               const ncclConfig_t* config, CUcontext context = nullptr);
ncclResult_t make_all(ncclComm_t* handles, int ranks, const int* devices);
ncclResult_t split_communicator(ncclComm_t handle, int color, int order, ncclComm_t* result,
                                const ncclConfig_t* config);
ncclResult_t end_communicator(ncclComm_t handle, bool destroy, ncclResult_t (*real)(ncclComm_t));
ncclResult_t allocate_for_nccl(void** pointer, size_t size_bytes);
ncclResult_t free_for_nccl(void* pointer);

inline ncclResult_t get_unique_id(auto /*real*/, ncclUniqueId* id) { return make_unique_id(id); }

inline ncclResult_t init_rank(auto /*real*/, ncclComm_t* handle, int ranks, ncclUniqueId id,
                              int rank, ncclConfig_t* config = nullptr) {
  return make_communicator(handle, ranks, id, rank, config);
}

// Our ids are only names, so the first will do. NCCL then starts from one root, which is slower.
inline ncclResult_t init_rank_scalable(auto /*real*/, ncclComm_t* handle, int ranks, int rank,
                                       int id_count, ncclUniqueId* ids, ncclConfig_t* config) {
  if (id_count < 1 || ids == nullptr) return ncclInvalidArgument;
  return make_communicator(handle, ranks, ids[0], rank, config);
}

inline ncclResult_t init_all(auto /*real*/, auto... args) { return make_all(args...); }
inline ncclResult_t split(auto /*real*/, auto... args) { return split_communicator(args...); }

inline ncclResult_t finalize(auto real, ncclComm_t handle) {
  return end_communicator(handle, false, real.function);
}

inline ncclResult_t destroy(auto real, ncclComm_t handle) {
  return end_communicator(handle, true, real.function);
}

// ---- Questions. A finalised communicator is not made again after a snapshot, and still answers.

inline ncclResult_t describe(ncclComm_t handle, int Communicator::* property, int* value) {
  if (handle == nullptr || value == nullptr) return ncclInvalidArgument;
  *value = Communicator::of(handle).*property;
  return ncclSuccess;
}

inline ncclResult_t count_ranks(auto /*real*/, ncclComm_t handle, int* ranks) {
  return describe(handle, &Communicator::ranks, ranks);
}

inline ncclResult_t user_rank(auto /*real*/, ncclComm_t handle, int* rank) {
  return describe(handle, &Communicator::rank, rank);
}

inline ncclResult_t device_of(auto /*real*/, ncclComm_t handle, int* device) {
  return describe(handle, &Communicator::device, device);
}

inline ncclResult_t async_error(auto real, ncclComm_t handle, ncclResult_t* error) {
  const Pass pass;
  if (handle == nullptr || error == nullptr) return ncclInvalidArgument;
  if (real_of(handle) == nullptr) return *error = ncclSuccess;
  const ncclResult_t result = real(real_of(handle), error);
  // A program that polls learns here that a peer has died, and would give up.
  if (result == ncclSuccess && *error != ncclInProgress) reported(*error);
  return result;
}

inline const char* last_error(auto real, ncclComm_t handle) {
  const Pass pass;
  return real(real_of(handle));
}

// ---- Buffers

inline ncclResult_t allocate_buffer(auto /*real*/, void** pointer, size_t size_bytes) {
  return allocate_for_nccl(pointer, size_bytes);
}

inline ncclResult_t free_buffer(auto /*real*/, void* pointer) { return free_for_nccl(pointer); }

// Registration only makes NCCL faster, and shares memory in ways that no checkpoint can hold. So we
// answer as NCCL does where it is switched off: with a null handle.
inline ncclResult_t decline_registration(auto /*real*/, ncclComm_t handle, void* /*buffer*/,
                                         size_t /*size*/, auto* registration, auto... /*flags*/) {
  if (handle == nullptr || registration == nullptr) return ncclInvalidArgument;
  *registration = nullptr;
  return ncclSuccess;
}

inline ncclResult_t deregister(auto /*real*/, ncclComm_t handle, void* registration) {
  return handle != nullptr && registration == nullptr ? ncclSuccess : ncclInvalidArgument;
}

}  // namespace reprise::interceptor::hooks
