#include "common/protocol/machines/progress_ledger.h"

#include <utility>

namespace reprise {
namespace {

constexpr uint64_t msg::Effort::* kEffortFields[] = {
    &msg::Effort::copied_aside_bytes,    &msg::Effort::copy_skipped_bytes,
    &msg::Effort::replayed_launches,     &msg::Effort::stall_nanoseconds,
    &msg::Effort::save_wait_nanoseconds, &msg::Effort::hash_nanoseconds,
    &msg::Effort::dump_nanoseconds,      &msg::Effort::replay_nanoseconds,
    &msg::Effort::sampled_launches,      &msg::Effort::verified_launches};

}  // namespace

void add(msg::LaunchCounts& sum, const msg::LaunchCounts& more) {
  sum.total += more.total;
  sum.idempotent += more.idempotent;
  sum.not_idempotent += more.not_idempotent;
  sum.unknown += more.unknown;
}

void add(msg::SavedBytes& sum, const msg::SavedBytes& more) {
  sum.device_allocated += more.device_allocated;
  sum.device_stored += more.device_stored;
  sum.device_unchanged += more.device_unchanged;
  sum.device_shared += more.device_shared;
  sum.device_regenerable += more.device_regenerable;
  sum.packed += more.packed;
  sum.host_image += more.host_image;
  sum.host_stored += more.host_stored;
}

void add(msg::Effort& sum, const msg::Effort& more) {
  for (const auto field : kEffortFields) sum.*field += more.*field;
}

void ProgressLedger::note_effort(uint32_t rank, const msg::Effort& total) {
  for (const auto field : kEffortFields) {
    uint64_t& known = ranks_[rank].effort.*field;
    if (total.*field > known) untaken_.*field += total.*field - std::exchange(known, total.*field);
  }
}

void ProgressLedger::note_position(uint32_t rank, const msg::Progress& progress) {
  ranks_[rank].launches = progress.launches;
  ranks_[rank].calls = progress.calls;
  ranks_[rank].steps = progress.steps;
  ranks_[rank].region = progress.region;
}

msg::LaunchCounts ProgressLedger::launches() const {
  msg::LaunchCounts sum;
  for (const msg::Progress& rank : ranks_) add(sum, rank.launches);
  return sum;
}

msg::Effort ProgressLedger::take_effort() { return std::exchange(untaken_, {}); }

}  // namespace reprise
