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

ncclResult_t in_real_group(size_t count, FunctionRef<ncclResult_t(size_t)> issue) {
  if (count <= 1) return count == 0 ? ncclSuccess : issue(0);
  static const auto start = REPRISE_NCCL(ncclGroupStart);
  static const auto end = REPRISE_NCCL(ncclGroupEnd);
  ncclResult_t result = start();
  if (result != ncclSuccess) return result;
  for (size_t i = 0; i < count && result == ncclSuccess; ++i) result = issue(i);
  const ncclResult_t ended = end();
  return result == ncclSuccess ? ended : result;
}

Communicator& Communicators::add(Communicator communicator) {
  const std::lock_guard lock(mutex_);
  const uint64_t key = communicator.key;
  return by_key_.emplace(key, std::move(communicator))->second;
}

void Communicators::remove(const Communicator& communicator) {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_key_, [&](const auto& entry) { return &entry.second == &communicator; });
}

std::string Communicators::id_name(const Communicator& communicator) const {
  return fmt::format("nccl/{:x}/{}", communicator.key, attachment_.welcome.generation);
}

ncclResult_t Communicators::connect(std::span<Communicator* const> communicators) {
  // Every id is offered before any is waited for: ranks may list their communicators differently.
  for (const Communicator* communicator : communicators) {
    if (communicator->rank != 0) continue;
    const ScopedContext scope(communicator->context);
    ncclUniqueId id{};
    if (const ncclResult_t made = REPRISE_NCCL(ncclGetUniqueId)(&id); made != ncclSuccess) {
      return made;
    }
    const ByteView bytes = std::as_bytes(std::span(id.internal));
    link_.share(id_name(*communicator), {bytes.begin(), bytes.end()});
  }
  return in_real_group(communicators.size(), [&](size_t i) {
    Communicator& own = *communicators[i];
    const Bytes agreed = link_.share(id_name(own), {});
    ncclUniqueId id{};
    REPRISE_CHECK(agreed.size() == sizeof id);
    std::memcpy(&id, agreed.data(), sizeof id);
    const ScopedContext scope(own.context);
    if (!own.config) return REPRISE_NCCL(ncclCommInitRank)(&own.real, own.ranks, id, own.rank);
    return REPRISE_NCCL(ncclCommInitRankConfig)(&own.real, own.ranks, id, own.rank,
                                                own.real_config());
  });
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
  // The members of one communicator that this process holds can only join together.
  std::map<uint64_t, std::vector<Communicator*>> released;
  for (auto& [key, communicator] : by_key_) {
    if (std::exchange(communicator.released, false)) released[key].push_back(&communicator);
  }
  for (const auto& [key, members] : released) {
    REPRISE_TRY(check(connect(members), "cannot make a NCCL communicator again"));
  }
  return {};
}

}  // namespace reprise::interceptor
