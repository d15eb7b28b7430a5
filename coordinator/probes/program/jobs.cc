// Ordinary programs, which know nothing of the checkpoints and faults that they are taken through.
#include <nccl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "common/base/files.h"
#include "common/base/function_ref.h"
#include "coordinator/probes/program/experiments.h"
#include "coordinator/probes/program/gpu.h"

#define REPRISE_NCCL_CALL(library, function, ...) \
  REPRISE_TRY(check_nccl(                         \
      reinterpret_cast<decltype(&function)>(dlsym(library, #function))(__VA_ARGS__), #function))

namespace reprise::probe {
namespace {

constexpr uint32_t kSteps = 6;
constexpr int kRanks = 2;
constexpr const char* kIdFile = "./nccl-id";

Status check_nccl(ncclResult_t result, const std::string& function) {
  if (result == ncclSuccess) return {};
  return Error{function + " fails with error " + std::to_string(result)};
}

Outcome take_steps(const Gpu& gpu, FunctionRef<Status()> also) {
  CUdeviceptr words = 0;
  REPRISE_CALL(gpu.driver, cuMemAlloc, &words, kWordsBytes);
  REPRISE_TRY(gpu.fill(words));
  for (uint32_t step = 1; step <= kSteps; ++step) {
    REPRISE_TRY(gpu.step(words));
    REPRISE_TRY(also());
    REPRISE_TRY(gpu.expect(words, step));
  }
  return std::string("done");
}

Result<ncclComm_t> join(void* nccl, int rank) {
  ncclUniqueId id{};
  if (rank == 0) {
    REPRISE_NCCL_CALL(nccl, ncclGetUniqueId, &id);
    REPRISE_TRY(publish_file(kIdFile, std::as_bytes(std::span(id.internal))));
  }
  while (access(kIdFile, F_OK) != 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  REPRISE_TRY(read_file(kIdFile)).copy(id.internal, sizeof id.internal);
  ncclComm_t comm = nullptr;
  REPRISE_NCCL_CALL(nccl, ncclCommInitRank, &comm, kRanks, id, rank);
  return comm;
}

}  // namespace

Outcome job() {
  return take_steps(REPRISE_TRY(Gpu::open()), [] { return Status(); });
}

Outcome job_with_forked_child() {
  const Gpu gpu = REPRISE_TRY(Gpu::open());
  // A data loader forks when the model is already on the device.
  CUdeviceptr model = 0;
  REPRISE_CALL(gpu.driver, cuMemAlloc, &model, kWordsBytes);
  REPRISE_TRY(gpu.fill(model));
  REPRISE_TRY(gpu.step(model));
  const pid_t child = fork();
  if (child < 0) return errno_error("cannot fork");
  if (child == 0) {
    for (;;) pause();  // It ends with its rank.
  }
  return take_steps(gpu, [] { return Status(); });
}

Outcome job_with_nccl() {
  const char* rank_text = std::getenv("OMPI_COMM_WORLD_RANK");
  void* nccl = dlopen("libnccl.so.2", RTLD_NOW);
  if (rank_text == nullptr || nccl == nullptr) return Error{"this needs mpirun and NCCL"};
  const int rank = std::atoi(rank_text);
  const Gpu gpu = REPRISE_TRY(Gpu::open(rank));
  ncclComm_t comm = REPRISE_TRY(join(nccl, rank));

  // The sum of two floats has the same bits in either order.
  const auto term = [](int of_rank, size_t i) {
    return 1.0F / static_cast<float>(3 + i + of_rank);
  };
  std::array<float, kWords> own{};
  std::array<float, kWords> sums{};
  for (size_t i = 0; i < kWords; ++i) own[i] = term(rank, i);
  CUdeviceptr buffer = 0;
  REPRISE_CALL(gpu.driver, cuMemAlloc, &buffer, sizeof own);
  Outcome outcome = take_steps(gpu, [&]() -> Status {
    void* data = reinterpret_cast<void*>(buffer);
    REPRISE_CALL(gpu.driver, cuMemcpyHtoD, buffer, own.data(), sizeof own);
    REPRISE_NCCL_CALL(nccl, ncclAllReduce, data, data, kWords, ncclFloat, ncclSum, comm, nullptr);
    REPRISE_CALL(gpu.driver, cuMemcpyDtoH, sums.data(), buffer, sizeof sums);
    for (size_t i = 0; i < kWords; ++i) {
      if (sums[i] != term(0, i) + term(1, i)) return Error{"an all-reduce gave other bits"};
    }
    return {};
  });
  if (outcome) REPRISE_NCCL_CALL(nccl, ncclCommDestroy, comm);
  return outcome;
}

}  // namespace reprise::probe
