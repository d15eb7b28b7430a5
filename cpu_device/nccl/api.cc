// NCCL's API: checking arguments, and groups. A call outside a group is a group of one.

#include <algorithm>
#include <cstring>
#include <map>

#include "common/base/log.h"
#include "common/base/random.h"
#include "cpu_device/nccl/communicator.h"
#include "cpu_device/nccl/reduce.h"
#include "cpu_device/nccl/split.h"
#include "cpu_device/shared/driver_client.h"
#include "cpu_device/shared/flaws.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

using Kind = Request::Kind;

constexpr std::chrono::minutes kJoinTimeout{10};
constexpr int kMaxRanks = 1024;
constexpr uint64_t kMaxCount = 1024 * kGiB;  // So that no size in bytes overflows.

struct Communicators {
  std::mutex mutex;
  std::map<ncclComm_t, std::shared_ptr<Communicator>> live;
};

Communicators& communicators() {
  static Communicators& instance = *new Communicators;  // Exit handlers still use it.
  return instance;
}

std::shared_ptr<Communicator> find(ncclComm_t handle) {
  const std::lock_guard lock(communicators().mutex);
  const auto found = communicators().live.find(handle);
  return found == communicators().live.end() ? nullptr : found->second;
}

// Does nothing if another thread has done it, as when one aborts what another is destroying.
void forget_and_close(ncclComm_t handle) {
  std::unique_lock lock(communicators().mutex);
  const auto entry = communicators().live.extract(handle);
  lock.unlock();
  if (entry) entry.mapped()->close();
}

thread_local char last_error[256];

ncclResult_t fail(ncclResult_t result, std::string_view why) {
  last_error[why.copy(last_error, sizeof last_error - 1)] = '\0';
  return result;
}

#define FIND_COMMUNICATOR(handle)         \
  const auto communicator = find(handle); \
  if (!communicator) return fail(ncclInvalidArgument, "the communicator does not exist")

struct Group {
  struct Batch {
    std::shared_ptr<Communicator> communicator;
    std::vector<Request> requests;
    std::vector<CUstream> streams;
  };
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::vector<ncclComm_t> joining;
  std::vector<std::pair<Split, ncclComm_t*>> splits;
  std::vector<Batch> batches;
};

thread_local Group* open_group = nullptr;

ncclComm_t enrol(Group& group, std::shared_ptr<Communicator> communicator) {
  const auto handle = reinterpret_cast<ncclComm_t>(communicator.get());
  group.joining.push_back(handle);
  const std::lock_guard lock(communicators().mutex);
  communicators().live[handle] = std::move(communicator);
  return handle;
}

Status join_together(Group& group) {
  for (auto& [split, handle] : group.splits) {
    const std::shared_ptr<Communicator> child = REPRISE_TRY(split.finish());
    *handle = child ? enrol(group, child) : nullptr;
  }
  const std::vector<ncclComm_t>& handles = group.joining;
  const Deadline deadline = Clock::now() + kJoinTimeout;
  for (ncclComm_t handle : handles) REPRISE_TRY(find(handle)->mesh().listen());
  for (ncclComm_t handle : handles) REPRISE_TRY(find(handle)->mesh().connect(deadline));
  for (ncclComm_t handle : handles) REPRISE_TRY(find(handle)->mesh().accept(deadline));
  return {};
}

ncclResult_t run(Group& group) {
  if (group.error == ncclSuccess) {
    if (const Status joined = join_together(group); !joined) {
      say("cannot make an NCCL communicator: {}", joined.error().text());
      group.error = fail(ncclSystemError, joined.error().text());
    }
  }
  if (group.error != ncclSuccess) {
    for (ncclComm_t handle : group.joining) forget_and_close(handle);
    return group.error;
  }
  for (Group::Batch& batch : group.batches) {
    RETURN_IF_FAILED(batch.communicator->submit(std::move(batch.requests), batch.streams));
  }
  return ncclSuccess;
}

// An error from `add` fails the whole group.
template <typename Add>
ncclResult_t in_group(Add add) {
  ncclGroupStart();
  const ncclResult_t added = add();
  if (added != ncclSuccess) open_group->error = added;
  const ncclResult_t ended = ncclGroupEnd();
  return added != ncclSuccess ? added : ended;
}

// Like any runtime call, this falls back on device 0.
CUresult current_context(CUcontext& context, CUdevice& device) {
  RETURN_IF_FAILED(DRIVER(cuInit)(0));
  RETURN_IF_FAILED(DRIVER(cuCtxGetCurrent)(&context));
  if (context != nullptr) return DRIVER(cuCtxGetDevice)(&device);
  device = 0;
  RETURN_IF_FAILED(DRIVER(cuDevicePrimaryCtxRetain)(&context, device));
  return DRIVER(cuCtxSetCurrent)(context);
}

ncclResult_t add_join(ncclComm_t* handle, int size, const ncclUniqueId& unique_id, int rank,
                      std::optional<CUdevice> given_device = std::nullopt) {
  MeshId id;
  std::memcpy(static_cast<void*>(&id), &unique_id, sizeof id);
  if (handle == nullptr || size > kMaxRanks || rank < 0 || rank >= size || id.secret == 0) {
    return fail(ncclInvalidArgument, "the rank, the number of ranks or the unique id is invalid");
  }
  static std::atomic<bool> joined_before = false;
  if (joined_before.exchange(true) && has(Flaw::kNcclOnce))
    return fail(ncclSystemError, "the bootstrap address is stale");
  CUcontext context = nullptr;
  CUdevice device = given_device.value_or(0);
  const CUresult found = given_device ? DRIVER(cuDevicePrimaryCtxRetain)(&context, device)
                                      : current_context(context, device);
  if (found != CUDA_SUCCESS) return fail(ncclUnhandledCudaError, "the device has no context");
  *handle = enrol(*open_group, std::make_shared<Communicator>(id, rank, size, context, device));
  return ncclSuccess;
}

ncclResult_t add_request(Request request, ncclComm_t handle, CUstream stream) {
  FIND_COMMUNICATOR(handle);
  if (const auto factor = communicator->factors().find(request.op);
      factor != communicator->factors().end() && factor->second.type == request.type) {
    request.factor = factor->second;
    request.op = ncclSum;
  }
  if (element_bytes(request.type) == 0 || request.op < 0 || request.op >= ncclNumOps ||
      request.other < 0 || request.other >= communicator->mesh().size() ||
      request.count > kMaxCount) {
    return fail(ncclInvalidArgument, "the type, operation, count, root or peer is invalid");
  }
  if (request.count == 0 && !request.is_point_to_point()) return ncclSuccess;
  std::vector<Group::Batch>& batches = open_group->batches;
  auto batch = std::find_if(batches.begin(), batches.end(),
                            [&](const auto& each) { return each.communicator == communicator; });
  if (batch == batches.end()) batch = batches.insert(batch, {communicator});
  batch->requests.push_back(request);
  if (std::find(batch->streams.begin(), batch->streams.end(), stream) == batch->streams.end()) {
    batch->streams.push_back(stream);
  }
  return ncclSuccess;
}

ncclResult_t submit(const Request& request, ncclComm_t handle, CUstream stream) {
  return in_group([&] { return add_request(request, handle, stream); });
}

template <typename T>
ncclResult_t give(T* destination, T value) {
  if (destination == nullptr) return fail(ncclInvalidArgument, "the result pointer is null");
  *destination = value;
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) { return give(version, NCCL_VERSION_CODE); }

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr const char* kTexts[] = {"no error",
                                           "unhandled cuda error",
                                           "unhandled system error",
                                           "internal error",
                                           "invalid argument",
                                           "invalid usage",
                                           "remote process exited",
                                           "operation in progress"};
  return static_cast<size_t>(result) < std::size(kTexts) ? kTexts[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*unused, as in NCCL*/) { return last_error; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* unique_id) {
  const MeshId id{random_u64(), random_u64() | 1};
  ncclUniqueId value{};
  std::memcpy(&value, &id, sizeof id);
  return give(unique_id, value);
}

ncclResult_t ncclGroupStart() {
  if (open_group == nullptr) open_group = new Group;
  ++open_group->depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (open_group == nullptr) return fail(ncclInvalidUsage, "no group has been started");
  if (--open_group->depth > 0) return ncclSuccess;
  const std::unique_ptr<Group> group(std::exchange(open_group, nullptr));
  return run(*group);
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  return in_group([&] { return add_join(comm, size, id, rank); });
}

// The configuration tunes speed. A non-blocking communicator's calls simply return finished.
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* /*config*/) {
  return ncclCommInitRank(comm, size, id, rank);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int size, int rank, int id_count,
                                      ncclUniqueId* ids, ncclConfig_t* config) {
  if (id_count < 1 || ids == nullptr) return fail(ncclInvalidArgument, "no ids were given");
  return ncclCommInitRankConfig(comm, size, ids[0], rank, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int size, const int* devices) {
  if (comms == nullptr || size < 1) return fail(ncclInvalidArgument, "no devices were given");
  if (DRIVER(cuInit)(0) != CUDA_SUCCESS) return fail(ncclUnhandledCudaError, "cuInit failed");
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  return in_group([&] {
    for (int rank = 0; rank < size; ++rank) {
      RETURN_IF_FAILED(
          add_join(&comms[rank], size, id, rank, devices != nullptr ? devices[rank] : rank));
    }
    return ncclSuccess;
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child,
                           ncclConfig_t* /*config*/) {
  return in_group([&] {
    FIND_COMMUNICATOR(comm);
    RETURN_IF_FAILED(give(child, ncclComm_t{}));
    open_group->splits.emplace_back(Split(communicator, color, key), child);
    return ncclSuccess;
  });
}

ncclResult_t ncclMemAlloc(void** pointer, size_t size_bytes) {
  RETURN_IF_FAILED(give<void*>(pointer, nullptr));
  CUcontext context = nullptr;
  CUdevice device = 0;
  if (current_context(context, device) != CUDA_SUCCESS) return ncclUnhandledCudaError;
  if (size_bytes == 0) return ncclSuccess;
  const CUresult result = DRIVER(cuMemAlloc)(reinterpret_cast<CUdeviceptr*>(pointer), size_bytes);
  return result == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclMemFree(void* pointer) {
  const CUresult result = DRIVER(cuMemFree)(reinterpret_cast<CUdeviceptr>(pointer));
  return result == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

// Registration only makes NCCL faster. Where it cannot register, it gives null handles, as here.
ncclResult_t ncclCommRegister(ncclComm_t comm, void* /*buffer*/, size_t /*size*/, void** handle) {
  FIND_COMMUNICATOR(comm);
  return give<void*>(handle, nullptr);
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  FIND_COMMUNICATOR(comm);
  return handle == nullptr ? ncclSuccess : fail(ncclInvalidUsage, "the handle is not registered");
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buffer, size_t size,
                                    ncclWindow_t* window, int /*flags*/) {
  return ncclCommRegister(comm, buffer, size, reinterpret_cast<void**>(window));
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  return ncclCommDeregister(comm, window);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  FIND_COMMUNICATOR(comm);
  communicator->finalize();
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  RETURN_IF_FAILED(ncclCommFinalize(comm));
  forget_and_close(comm);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  FIND_COMMUNICATOR(comm);
  communicator->abort();
  forget_and_close(comm);
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  FIND_COMMUNICATOR(comm);
  return give(count, communicator->mesh().size());
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  FIND_COMMUNICATOR(comm);
  return give(rank, communicator->mesh().rank());
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  FIND_COMMUNICATOR(comm);
  return give(device, communicator->device());
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  FIND_COMMUNICATOR(comm);
  return give(error, communicator->async_error());
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  FIND_COMMUNICATOR(comm);
  if (op == nullptr || scalar == nullptr || element_bytes(type) == 0)
    return fail(ncclInvalidArgument, "the operator, the scalar or its type is invalid");
  Factor factor{type, residence == ncclScalarDevice ? scalar : nullptr};
  if (factor.on_device == nullptr) std::memcpy(&factor.bits, scalar, element_bytes(type));
  int number = ncclNumOps;
  while (!communicator->factors().emplace(number, factor).second) ++number;
  return give(op, static_cast<ncclRedOp_t>(number));
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  FIND_COMMUNICATOR(comm);
  if (communicator->factors().erase(op) != 0) return ncclSuccess;
  return fail(ncclInvalidArgument, "the operator does not exist");
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::kAllReduce, input, output, count, type, op}, comm, stream);
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::kReduce, input, output, count, type, op, root}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::kReduceScatter, input, output, count, type, op}, comm, stream);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::kBroadcast, input, output, count, type, ncclSum, root}, comm, stream);
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::kAllGather, input, output, count, type}, comm, stream);
}

ncclResult_t ncclGather(const void* input, void* output, size_t count, ncclDataType_t type,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::kGather, input, output, count, type, ncclSum, root}, comm, stream);
}

ncclResult_t ncclScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                         int root, ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::kScatter, input, output, count, type, ncclSum, root}, comm, stream);
}

ncclResult_t ncclAlltoAll(const void* input, void* output, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::kAllToAll, input, output, count, type}, comm, stream);
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::kSend, input, nullptr, count, type, ncclSum, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return submit({Kind::kReceive, nullptr, output, count, type, ncclSum, peer}, comm, stream);
}
