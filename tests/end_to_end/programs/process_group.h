// NCCL as PyTorch uses it: the ranks never call MPI, collectives run on a stream of their own, and
// a watchdog's thread polls them. It ends the process on any error that it sees.
#pragma once

#include <nccl.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <fstream>
#include <mutex>
#include <thread>

#include "tests/end_to_end/programs/program.h"

class ProcessGroup {
 public:
  const int rank = setting("RANK");
  const int ranks = setting("WORLD_SIZE");

  ProcessGroup() {
    int devices = 0;
    CHECK(cudaGetDeviceCount(&devices));
    device_ = rank % devices;
    CHECK(cudaSetDevice(device_));
    CHECK(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, -1));
    ncclUniqueId id = exchange_id();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    CHECK(ncclCommInitRankScalable(&world_, ranks, rank, 1, &id, &config));
    if (rank == 0) CHECK(unlink("id"));
    CHECK(ncclCommSplit(world_, 0, rank, &group_, &config));
    watchdog_ = std::thread([this] { watch(); });
  }

  ~ProcessGroup() {
    stopping_ = true;
    watchdog_.join();
    CHECK(ncclCommDestroy(world_));
  }

  // Multiplies this rank's words by a factor, which is the host's or else the device's, and sums
  // them over the ranks.
  void sum(uint32_t* words, size_t count, uint32_t factor, uint32_t* on_device, cudaStream_t user) {
    cudaEvent_t ready = record(user);
    CHECK(cudaStreamWaitEvent(stream_, ready));
    CHECK(cudaEventDestroy(ready));
    ncclRedOp_t op{};
    CHECK(ncclGroupStart());
    CHECK(ncclRedOpCreatePreMulSum(&op, on_device ? on_device : &factor, ncclUint32,
                                   on_device ? ncclScalarDevice : ncclScalarHostImmediate, group_));
    CHECK(ncclAllReduce(words, words, count, ncclUint32, op, group_, stream_));
    CHECK(ncclRedOpDestroy(op, group_));
    CHECK(ncclGroupEnd());
    cudaEvent_t done = record(stream_);
    CHECK(cudaStreamWaitEvent(user, done));
    const std::lock_guard lock(mutex_);
    pending_.push_back(done);
  }

 private:
  static int setting(const char* name) {
    const char* value = std::getenv(name);
    CHECK(value == nullptr);
    return std::atoi(value);
  }

  static cudaEvent_t record(cudaStream_t stream) {
    cudaEvent_t event = nullptr;
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CHECK(cudaEventRecord(event, stream));
    return event;
  }

  ncclUniqueId exchange_id() const {
    ncclUniqueId id{};
    if (rank == 0) {
      CHECK(ncclGetUniqueId(&id));
      std::ofstream("id.new").write(id.internal, sizeof id);
      CHECK(std::rename("id.new", "id"));
    }
    while (!std::ifstream("id").read(id.internal, sizeof id)) usleep(1000);
    return id;
  }

  static void expect_well(int code, const char* call) {
    if (code == 0) return;
    std::fprintf(stderr, "the watchdog saw error %d from %s\n", code, call);
    _exit(3);
  }

  // It keeps the last event, and so always has one to ask about.
  void watch() {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal;
    CHECK(cudaSetDevice(device_));
    CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    for (; !stopping_; usleep(50)) {
      ncclResult_t error = ncclSuccess;
      expect_well(ncclCommGetAsyncError(group_, &error), "ncclCommGetAsyncError");
      expect_well(error, "the communicator");
      const std::lock_guard lock(mutex_);
      if (pending_.empty()) continue;
      const cudaError_t state = cudaEventQuery(pending_.front());
      const cudaError_t last = cudaGetLastError();
      if (state == cudaErrorNotReady) continue;
      expect_well(state, "cudaEventQuery");
      expect_well(last, "cudaGetLastError");
      if (pending_.size() == 1) continue;
      CHECK(cudaEventDestroy(pending_.front()));
      pending_.pop_front();
    }
    CHECK(ncclCommAbort(group_));
  }

  int device_ = 0;
  cudaStream_t stream_ = nullptr;
  ncclComm_t world_ = nullptr;
  ncclComm_t group_ = nullptr;
  std::mutex mutex_;
  std::deque<cudaEvent_t> pending_;
  std::atomic<bool> stopping_ = false;
  std::thread watchdog_;
};
