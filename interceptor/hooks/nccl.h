// Hooks for NCCL. Calls in a group are kept until its outermost end and issued together, so a cut
// may fall inside a group and still sees it whole or not at all.
#pragma once

#include <nccl.h>

#include <functional>

#include "interceptor/communicators.h"
#include "interceptor/hooks/real.h"
#include "interceptor/pass.h"

namespace reprise::interceptor::hooks {

// A collective, send or receive.
struct Transfer {
  enum class Role { kCollective, kSend, kReceive };

  ncclComm_t handle;
  CUstream stream;
  void* output;
  size_t output_count;
  ncclDataType_t type;
  std::function<ncclResult_t(ncclComm_t real)> issue;
  Role role = Role::kCollective;
  int peer = 0;
};

ncclResult_t submit_transfer(Transfer transfer);
ncclResult_t make_unique_id(ncclUniqueId* id);
ncclResult_t make_communicator(ncclComm_t* handle, int ranks, const ncclUniqueId& id, int rank,
                               const ncclConfig_t* config);
ncclResult_t end_communicator(ncclComm_t handle, bool destroy, ncclResult_t (*real)(ncclComm_t));
ncclResult_t open_group();
ncclResult_t close_group();

inline ncclResult_t get_unique_id(auto /*real*/, ncclUniqueId* id) { return make_unique_id(id); }
inline ncclResult_t group_start(auto /*real*/) { return open_group(); }
inline ncclResult_t group_end(auto /*real*/) { return close_group(); }

inline ncclResult_t init_rank(auto /*real*/, ncclComm_t* handle, int ranks, ncclUniqueId id,
                              int rank, ncclConfig_t* config = nullptr) {
  return make_communicator(handle, ranks, id, rank, config);
}

inline ncclResult_t finalize(auto real, ncclComm_t handle) {
  return end_communicator(handle, false, real.function);
}

inline ncclResult_t destroy(auto real, ncclComm_t handle) {
  return end_communicator(handle, true, real.function);
}

inline ncclComm_t real_of(ncclComm_t handle) {
  return handle == nullptr ? nullptr : Communicator::of(handle).real;
}

inline auto query(auto real, ncclComm_t handle, auto... result) {
  const Pass pass;
  return real(real_of(handle), result...);
}

inline ncclResult_t all_reduce(auto real, const void* input, void* output, size_t count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t handle,
                               CUstream stream) {
  return submit_transfer({handle, stream, output, count, type, [=](ncclComm_t comm) {
                            return real(input, output, count, type, op, comm, stream);
                          }});
}

inline ncclResult_t reduce(auto real, const void* input, void* output, size_t count,
                           ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t handle,
                           CUstream stream) {
  return submit_transfer({handle, stream, output, count, type, [=](ncclComm_t comm) {
                            return real(input, output, count, type, op, root, comm, stream);
                          }});
}

inline ncclResult_t broadcast(auto real, const void* input, void* output, size_t count,
                              ncclDataType_t type, int root, ncclComm_t handle, CUstream stream) {
  return submit_transfer({handle, stream, output, count, type, [=](ncclComm_t comm) {
                            return real(input, output, count, type, root, comm, stream);
                          }});
}

inline ncclResult_t broadcast_in_place(auto real, void* buffer, size_t count, ncclDataType_t type,
                                       int root, ncclComm_t handle, CUstream stream) {
  return submit_transfer({handle, stream, buffer, count, type, [=](ncclComm_t comm) {
                            return real(buffer, count, type, root, comm, stream);
                          }});
}

inline ncclResult_t all_gather(auto real, const void* input, void* output, size_t count,
                               ncclDataType_t type, ncclComm_t handle, CUstream stream) {
  const size_t ranks = handle == nullptr ? 0 : Communicator::of(handle).ranks;
  return submit_transfer({handle, stream, output, count * ranks, type, [=](ncclComm_t comm) {
                            return real(input, output, count, type, comm, stream);
                          }});
}

inline ncclResult_t send(auto real, const void* input, size_t count, ncclDataType_t type, int peer,
                         ncclComm_t handle, CUstream stream) {
  return submit_transfer(
      {handle, stream, nullptr, 0, type,
       [=](ncclComm_t comm) { return real(input, count, type, peer, comm, stream); },
       Transfer::Role::kSend, peer});
}

inline ncclResult_t receive(auto real, void* output, size_t count, ncclDataType_t type, int peer,
                            ncclComm_t handle, CUstream stream) {
  return submit_transfer(
      {handle, stream, output, count, type,
       [=](ncclComm_t comm) { return real(output, count, type, peer, comm, stream); },
       Transfer::Role::kReceive, peer});
}

}  // namespace reprise::interceptor::hooks
