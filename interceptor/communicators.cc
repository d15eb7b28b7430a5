#include "interceptor/communicators.h"

#include <fmt/core.h>

#include <cstring>

namespace reprise::interceptor {
namespace {

Status check(ncclResult_t result, std::string_view what) {
  if (result == ncclSuccess) return {};
  return Error{REPRISE_NCCL(ncclGetErrorString)(result), "NCCL_DEBUG=WARN says more"}.within(what);
}

}  // namespace

Communicator& Communicators::add(Communicator communicator) {
  const std::lock_guard lock(mutex_);
  const uint64_t key = communicator.key;
  return by_key_.emplace(key, std::move(communicator))->second;
}

void Communicators::remove(const Communicator& communicator) {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_key_, [&](const auto& entry) { return &entry.second == &communicator; });
}

ncclResult_t Communicators::connect(Communicator& communicator) {
  const ScopedContext scope(communicator.context);
  ncclUniqueId id{};
  Bytes offer;
  if (communicator.rank == 0) {
    if (const ncclResult_t made = REPRISE_NCCL(ncclGetUniqueId)(&id); made != ncclSuccess) {
      return made;
    }
    const ByteView bytes = std::as_bytes(std::span(id.internal));
    offer.assign(bytes.begin(), bytes.end());
  }
  const Bytes agreed = link_.share(
      fmt::format("nccl/{:x}/{}", communicator.key, attachment_.welcome.generation), offer);
  REPRISE_CHECK(agreed.size() == sizeof id);
  std::memcpy(&id, agreed.data(), sizeof id);

  if (!communicator.config) {
    return REPRISE_NCCL(ncclCommInitRank)(&communicator.real, communicator.ranks, id,
                                          communicator.rank);
  }
  if (!communicator.net_name.empty()) communicator.config->netName = communicator.net_name.c_str();
  return REPRISE_NCCL(ncclCommInitRankConfig)(&communicator.real, communicator.ranks, id,
                                              communicator.rank, &*communicator.config);
}

Status Communicators::release() {
  // A failure does not end the loops: the other members count on us for each step.
  Status status;
  const auto note = [&](ncclResult_t result, std::string_view what) {
    if (status) status = check(result, what);
  };
  for (auto& [key, communicator] : by_key_) {
    if (communicator.real == nullptr || communicator.finalized) continue;
    note(REPRISE_NCCL(ncclCommFinalize)(communicator.real), "cannot finalise a NCCL communicator");
  }
  for (auto& [key, communicator] : by_key_) {
    if (communicator.real == nullptr) continue;
    note(REPRISE_NCCL(ncclCommDestroy)(std::exchange(communicator.real, nullptr)),
         "cannot destroy a NCCL communicator");
    communicator.released = !communicator.finalized;
  }
  return status;
}

Status Communicators::reacquire() {
  for (auto& [key, communicator] : by_key_) {
    if (!std::exchange(communicator.released, false)) continue;
    REPRISE_TRY(check(connect(communicator), "cannot make a NCCL communicator again"));
  }
  return {};
}

}  // namespace reprise::interceptor
