// NCCL's behaviour that Reprise relies on, with one rank.
#include <nccl.h>

#include "tests/gpu/conformance.h"

namespace reprise::conformance {
namespace {

ncclComm_t join() {
  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  REQUIRE(ncclGetUniqueId(&id));
  REQUIRE(ncclCommInitRank(&comm, 1, id, 0));
  return comm;
}

void* word(uint32_t value) {
  CUdeviceptr address = 0;
  REQUIRE(cuMemAlloc(&address, sizeof value));
  REQUIRE(cuMemsetD32(address, value, 1));
  return reinterpret_cast<void*>(address);
}

uint32_t value_of(void* word) {
  uint32_t value = 0;
  REQUIRE(cuMemcpyDtoH(&value, reinterpret_cast<CUdeviceptr>(word), sizeof value));
  return value;
}

void misuse() {
  enter_context();
  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  REQUIRE(ncclGetUniqueId(&id));
  expect("a rank past the last", ncclCommInitRank(&comm, 1, id, 1), ncclInvalidArgument);
  expect("ending no group", ncclGroupEnd(), ncclInvalidUsage);
  observe("destroying null", ncclCommDestroy(nullptr));
  comm = join();
  void* data = word(1);
  expect("no communicator", ncclAllReduce(data, data, 1, ncclInt, ncclSum, nullptr, nullptr),
         ncclInvalidArgument);
  expect("a root past the last", ncclBcast(data, 1, ncclInt, 1, comm, nullptr),
         ncclInvalidArgument);
  expect("a bad type", ncclBcast(data, 1, ncclNumTypes, 0, comm, nullptr), ncclInvalidArgument);
  observe("a good call after those", ncclBcast(data, 1, ncclInt, 0, comm, nullptr));
}

void transfers() {
  enter_context();
  ncclComm_t comm = join();
  void* from = word(5);
  void* to = word(0);
  REQUIRE(ncclGroupStart());
  REQUIRE(ncclSend(from, 1, ncclInt, 0, comm, nullptr));
  REQUIRE(ncclRecv(to, 1, ncclInt, 0, comm, nullptr));
  expect("the target, inside the group", value_of(to), 0);
  REQUIRE(ncclGroupEnd());
  expect("and after it", value_of(to), 5);
  expect("reducing nothing", ncclAllReduce(from, to, 0, ncclInt, ncclSum, comm, nullptr),
         ncclSuccess);
  expect("finalizing", ncclCommFinalize(comm), ncclSuccess);
  expect("destroying after that", ncclCommDestroy(comm), ncclSuccess);
  REQUIRE(ncclAllReduce(word(6), to, 1, ncclInt, ncclSum, join(), nullptr));
  expect("a sum on a new communicator", value_of(to), 6);
}

void first_call() {
  CUcontext context = nullptr;
  join();
  REQUIRE(cuCtxGetCurrent(&context));
  observe("NCCL has made a context current", context != nullptr);
}

}  // namespace

std::vector<Scenario> scenarios() {
  return {{"misuse", misuse}, {"transfers", transfers}, {"first call", first_call}};
}

}  // namespace reprise::conformance
