#include "cpu_device/nccl/communicator.h"

#include <thread>

#include "common/base/log.h"
#include "cpu_device/shared/driver_client.h"
#include "cpu_device/shared/flaws.h"

namespace reprise::cpu {
namespace {

DriverLink& driver_link() {
  static DriverLink& link = *reinterpret_cast<GetDriverLink>(driver_symbol(kDriverLinkSymbol))();
  return link;
}

}  // namespace

Communicator::Communicator(MeshId id, int rank, int size, CUcontext context, int device)
    : link_(driver_link()), mesh_(id, rank, size), context_(context), device_(device) {
  link_.count_communicators(+1);
  const char* disabled = std::getenv("NCCL_IB_DISABLE");
  if (has(Flaw::kInfiniband) && (disabled == nullptr || *disabled != '1'))
    link_.count_communicators(+1);
}

ncclResult_t Communicator::submit(std::vector<Request> requests,
                                  std::span<const CUstream> streams) {
  const std::lock_guard lock(submitting_);
  if (finalized_) return ncclInvalidUsage;
  auto work = [self = shared_from_this(), ticket = next_ticket_, requests = std::move(requests)] {
    return self->run(ticket, requests);
  };
  if (link_.enqueue(context_, streams, std::move(work)) != CUDA_SUCCESS) {
    return ncclUnhandledCudaError;
  }
  ++next_ticket_;
  return ncclSuccess;
}

CUresult Communicator::run(uint64_t ticket, std::span<const Request> requests) {
  std::unique_lock lock(running_);
  turn_passed_.wait(lock, [&] { return current_ticket_ == ticket; });
  const std::function<bool()> should_stop = [&] {
    return aborted_ || link_.faulted() || async_error_ == ncclInvalidUsage;
  };
  const CUresult result = should_stop()
                              ? CUDA_SUCCESS
                              : handle(run_group(requests, mesh_, link_, should_stop), should_stop);
  ++current_ticket_;
  turn_passed_.notify_all();
  return result;
}

std::future<Bytes> Communicator::gather(Bytes own) {
  const std::lock_guard submitting(submitting_);
  return std::async(std::launch::async, [this, ticket = next_ticket_++, own]() mutable {
    std::unique_lock lock(running_);
    turn_passed_.wait(lock, [&] { return current_ticket_ == ticket; });
    Bytes all(own.size() * mesh_.size());
    std::vector<Transfer> transfers;
    for (int peer = 0; peer < mesh_.size(); ++peer) {
      const std::span part = std::span(all).subspan(peer * own.size(), own.size());
      if (peer == mesh_.rank()) {
        std::copy(own.begin(), own.end(), part.begin());
      } else {
        transfers.push_back({Transfer::Direction::kOut, peer, Lane::kCollective, own});
        transfers.push_back({Transfer::Direction::kIn, peer, Lane::kCollective, part});
      }
    }
    const Mesh::Outcome outcome = mesh_.exchange(transfers, [&] { return aborted_.load(); });
    ++current_ticket_;
    turn_passed_.notify_all();
    return outcome == Mesh::Outcome::kDone ? all : Bytes();
  });
}

CUresult Communicator::handle(Failure failure, const std::function<bool()>& should_stop) {
  if (failure == kBadAddress) {
    say("an NCCL buffer on rank {} is not wholly in device memory; check its pointer and count",
        mesh_.rank());
    return CUDA_ERROR_ILLEGAL_ADDRESS;
  }
  if (failure == kRanksDisagree) {
    say("rank {} and a peer made different NCCL calls; make the same calls, with the same sizes, "
        "in the same order",
        mesh_.rank());
    async_error_ = ncclInvalidUsage;
    return CUDA_ERROR_LAUNCH_FAILED;
  }
  if (failure == kPeerLost) {
    async_error_ = ncclRemoteError;
    while (!should_stop()) std::this_thread::sleep_for(kStopCheckInterval);
  }
  return CUDA_SUCCESS;
}

void Communicator::finalize() {
  std::unique_lock submitting(submitting_);
  finalized_ = true;
  const uint64_t submitted = next_ticket_;
  submitting.unlock();
  std::unique_lock lock(running_);
  turn_passed_.wait(lock, [&] { return current_ticket_ == submitted; });
}

void Communicator::close() {
  const std::lock_guard lock(running_);
  mesh_.close();
  link_.count_communicators(-1);
}

}  // namespace reprise::cpu
