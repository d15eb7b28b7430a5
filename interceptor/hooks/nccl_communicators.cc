#include "interceptor/hooks/nccl_communicators.h"

#include <cstdlib>
#include <cstring>

#include "common/base/random.h"
#include "interceptor/hooks/memory.h"
#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

void configure(Communicator& communicator, const ncclConfig_t* config) {
  // It overrides the configuration.
  if (const char* blocking = std::getenv("NCCL_COMM_BLOCKING"); blocking && *blocking == '0') {
    refuse("NCCL_COMM_BLOCKING=0", "unset it, and set `blocking` in the communicator's config");
  }
  if (config != nullptr) communicator.config.emplace(*config);
}

ncclResult_t as_nccl(CUresult result) {
  return result == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

CUresult find_primary_context(int ordinal, CUcontext& context) {
  return in_turn([&](Device& device) { return device.hold_primary_context(ordinal, context); });
}

}  // namespace

// A real id holds a listening socket. Ours is only a name.
ncclResult_t make_unique_id(ncclUniqueId* id) {
  if (id == nullptr) return ncclInvalidArgument;
  const uint64_t key = random_u64();
  *id = {};
  std::memcpy(id->internal, &key, sizeof key);
  return ncclSuccess;
}

ncclResult_t make_communicator(ncclComm_t* handle, int ranks, const ncclUniqueId& id, int rank,
                               const ncclConfig_t* config, CUcontext context) {
  if (handle == nullptr || rank < 0 || rank >= ranks) return ncclInvalidArgument;
  Communicator communicator{.ranks = ranks, .rank = rank};
  std::memcpy(&communicator.key, id.internal, sizeof communicator.key);
  configure(communicator, config);
  {
    const Pass pass;
    communicator.context = context != nullptr ? context : current_context();
    session().device.initialized = true;  // NCCL starts the driver out of our sight.
    *handle = session().communicators.add(std::move(communicator)).handle();
  }
  return submit_join({&Communicator::of(*handle)});
}

ncclResult_t make_all(ncclComm_t* handles, int ranks, const int* devices) {
  if (handles == nullptr || ranks < 1) return ncclInvalidArgument;
  std::vector<CUcontext> contexts(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const int ordinal = devices != nullptr ? devices[rank] : rank;
    if (find_primary_context(ordinal, contexts[rank]) != CUDA_SUCCESS)
      return ncclUnhandledCudaError;
  }
  ncclUniqueId id{};
  make_unique_id(&id);
  open_group();
  for (int rank = 0; rank < ranks; ++rank) {
    make_communicator(&handles[rank], ranks, id, rank, nullptr, contexts[rank]);
  }
  return close_group();
}

ncclResult_t split_communicator(ncclComm_t handle, int color, int order, ncclComm_t* result,
                                const ncclConfig_t* config) {
  if (handle == nullptr || result == nullptr) return ncclInvalidArgument;
  Communicator& parent = Communicator::of(handle);
  // Inverted, to differ from the keys of the parent's sends and receives.
  const uint64_t split_key = derive_key(~parent.key, parent.splits++);
  *result = nullptr;
  if (color == NCCL_SPLIT_NOCOLOR) return submit_join({nullptr, &parent, color, order});
  Communicator child{
      .key = derive_key(split_key, color), .context = parent.context, .config = parent.config};
  configure(child, config);
  {
    const Pass pass;
    *result = session().communicators.add(std::move(child)).handle();
  }
  return submit_join({&Communicator::of(*result), &parent, color, order});
}

ncclResult_t allocate_for_nccl(void** pointer, size_t size_bytes) {
  if (pointer == nullptr) return ncclInvalidArgument;
  *pointer = nullptr;
  const Pass pass;
  // Like a runtime call, it falls back on device 0.
  if (CUcontext context = current_context(); context == nullptr) {
    if (find_primary_context(0, context) != CUDA_SUCCESS) return ncclUnhandledCudaError;
    driver().cuCtxSetCurrent(context);
  }
  if (size_bytes == 0) return ncclSuccess;
  return as_nccl(allocate_rows(reinterpret_cast<CUdeviceptr*>(pointer), size_bytes, 1));
}

ncclResult_t free_for_nccl(void* pointer) {
  if (pointer == nullptr) return ncclSuccess;
  return as_nccl(free_allocation(reinterpret_cast<CUdeviceptr>(pointer),
                                 [] { return CUDA_ERROR_INVALID_VALUE; }));
}

ncclResult_t end_communicator(ncclComm_t handle, bool destroy, ncclResult_t (*real)(ncclComm_t)) {
  if (handle == nullptr) return ncclSuccess;
  Communicator& communicator = Communicator::of(handle);
  // Counted, or a cut could find it gone on one member and have the others make it again.
  const CountedCall call = collective_on(communicator);
  const Pass pass(std::span(&call, 1));
  const ncclResult_t result = communicator.real == nullptr ? ncclSuccess : real(communicator.real);
  communicator.finalized = true;
  if (destroy) session().communicators.remove(communicator);
  return reported(result);
}

}  // namespace reprise::interceptor::hooks
