// One rank's end of a communicator. Its operations run one at a time, in the order they were
// submitted, whatever streams they are on.
//
// When a peer is lost the operation in progress never finishes, as with NVIDIA's NCCL: its stream
// stays blocked until abort() or a sticky error.
#pragma once

#include <atomic>
#include <condition_variable>
#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "cpu_device/nccl/operations.h"

namespace reprise::cpu {

class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  Communicator(MeshId id, int rank, int size, CUcontext context, int device);

  [[nodiscard]] Mesh& mesh() { return mesh_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] ncclResult_t async_error() const { return async_error_; }

  // By their operators. Like NCCL's, they are for one thread at a time.
  [[nodiscard]] std::map<int, Factor>& factors() { return factors_; }

  ncclResult_t submit(std::vector<Request> requests, std::span<const CUstream> streams);
  // Gathers host bytes from all ranks, after what has been submitted. Yields none on failure.
  [[nodiscard]] std::future<Bytes> gather(Bytes own);
  // Waits for what has been submitted, and refuses more.
  void finalize();
  // Ends what is running and skips what is queued, without writing their outputs.
  void abort() { aborted_ = true; }
  // Waits until no operation uses the sockets, and closes them. Called once, last.
  void close();

 private:
  CUresult run(uint64_t ticket, std::span<const Request> requests);
  CUresult handle(Failure failure, const std::function<bool()>& should_stop);

  DriverLink& link_;
  Mesh mesh_;
  CUcontext context_;
  int device_;
  std::map<int, Factor> factors_;
  std::atomic<bool> aborted_ = false;
  std::atomic<ncclResult_t> async_error_ = ncclSuccess;

  std::mutex submitting_;  // Keeps tickets in the order of the streams.
  uint64_t next_ticket_ = 0;
  bool finalized_ = false;

  std::mutex running_;  // Held while the sockets are in use.
  std::condition_variable turn_passed_;
  uint64_t current_ticket_ = 0;
};

}  // namespace reprise::cpu
