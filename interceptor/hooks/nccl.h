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
  size_t input_count = 0;  // Of a send.
  std::string_view name;   // Only while the profile wants it.
};

// A communicator that is still to be made: from its id, or by splitting `parent`.
struct Join {
  Communicator* communicator;  // Null for a member of `parent` that joins nothing.
  Communicator* parent = nullptr;
  int color = 0;
  int order = 0;
};

ncclResult_t submit_transfer(Transfer transfer);
// For one whose `issue` is still to be set. `op` may be one of make_scaled_sum().
ncclResult_t submit_reduction(Transfer transfer, ncclRedOp_t op,
                              std::function<ncclResult_t(ncclComm_t real, ncclRedOp_t)> issue);
ncclResult_t make_scaled_sum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                             ncclScalarResidence_t residence, ncclComm_t handle);
ncclResult_t end_scaled_sum(ncclRedOp_t op, ncclComm_t handle);
ncclResult_t submit_join(const Join& join);
ncclResult_t open_group();
ncclResult_t close_group();

[[nodiscard]] CountedCall collective_on(const Communicator& communicator);
// Errors that are no misuse go to the coordinator first, which mostly rolls the job back.
ncclResult_t reported(ncclResult_t result);

inline ncclResult_t group_start(auto /*real*/) { return open_group(); }
inline ncclResult_t group_end(auto /*real*/) { return close_group(); }

inline ncclResult_t create_scaled_sum(auto /*real*/, auto... args) {
  return make_scaled_sum(args...);
}
inline ncclResult_t destroy_scaled_sum(auto /*real*/, auto... args) {
  return end_scaled_sum(args...);
}

inline ncclComm_t real_of(ncclComm_t handle) {
  return handle == nullptr ? nullptr : Communicator::of(handle).real;
}

inline ncclResult_t all_reduce(auto real, const void* input, void* output, size_t count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t handle,
                               CUstream stream) {
  return submit_reduction({handle, stream, output, count, type}, op,
                          [=](ncclComm_t comm, ncclRedOp_t real_op) {
                            return real(input, output, count, type, real_op, comm, stream);
                          });
}

inline ncclResult_t reduce(auto real, const void* input, void* output, size_t count,
                           ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t handle,
                           CUstream stream) {
  return submit_reduction({handle, stream, output, count, type}, op,
                          [=](ncclComm_t comm, ncclRedOp_t real_op) {
                            return real(input, output, count, type, real_op, root, comm, stream);
                          });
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

inline ncclResult_t gather(auto real, const void* input, void* output, size_t count,
                           ncclDataType_t type, int root, ncclComm_t handle, CUstream stream) {
  const bool receives = handle != nullptr && Communicator::of(handle).rank == root;
  const size_t ranks = receives ? Communicator::of(handle).ranks : 0;
  return submit_transfer({handle, stream, output, count * ranks, type, [=](ncclComm_t comm) {
                            return real(input, output, count, type, root, comm, stream);
                          }});
}

inline ncclResult_t send(auto real, const void* input, size_t count, ncclDataType_t type, int peer,
                         ncclComm_t handle, CUstream stream) {
  return submit_transfer(
      {handle, stream, nullptr, 0, type,
       [=](ncclComm_t comm) { return real(input, count, type, peer, comm, stream); },
       Transfer::Role::kSend, peer, count});
}

inline ncclResult_t receive(auto real, void* output, size_t count, ncclDataType_t type, int peer,
                            ncclComm_t handle, CUstream stream) {
  return submit_transfer(
      {handle, stream, output, count, type,
       [=](ncclComm_t comm) { return real(output, count, type, peer, comm, stream); },
       Transfer::Role::kReceive, peer});
}

}  // namespace reprise::interceptor::hooks
