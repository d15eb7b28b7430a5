#include "coordinator/service/cost_keeper.h"

#include "analysis/profile/goodput.h"
#include "common/base/clock.h"

namespace reprise::coordinator {

CostKeeper::CostKeeper(profile::CostModel model, std::optional<double> last_seen_unix_seconds)
    : model_(std::move(model)) {
  if (last_seen_unix_seconds) phases_.push_back({profile::kGonePhase, *last_seen_unix_seconds});
}

void CostKeeper::observe(const Machine& machine, std::span<const Effect> effects,
                         double unix_seconds) {
  // A job that stops is resumed, if at all, only after its save.
  for (const Effect& effect : effects) {
    const auto* send = std::get_if<effect::Send>(&effect);
    cut_.resumed |= send != nullptr && std::holds_alternative<msg::Resume>(send->command.body) &&
                    machine.phase() == Phase::kSaving;
  }
  if (std::exchange(phase_, machine.phase()) == machine.phase()) return;
  phases_.push_back({name_of(machine.phase()), unix_seconds});
  if (phase_ == Phase::kSaving) cut_.saving_unix_seconds = unix_seconds;
  if (phase_ != Phase::kSnapshotting) return;
  cut_ = {
      .before = machine.progress().ranks(),
      .began_unix_seconds = unix_seconds - std::chrono::duration<double>(machine.stall()).count()};
  std::vector<uint64_t> launches;
  launches.reserve(cut_.before.size());
  for (const msg::Progress& rank : cut_.before) launches.push_back(rank.launches.total);
  const CutAdvice& advice = *machine.advice();
  cut_.recipes_allowed = advice.recipe_bytes_per_operation.has_value();
  cut_.predicted = model_.at(launches, {cut_.recipes_allowed, advice.tier, advice.stores_all});
}

CheckpointCosts CostKeeper::costs(const JobEvent& event, const Machine& machine) const {
  const auto slowest = [&](uint64_t msg::Effort::* field) {
    uint64_t most = 0;
    for (size_t rank = 0; rank < cut_.before.size(); ++rank) {
      most = std::max(
          most, machine.progress().ranks()[rank].effort.*field - cut_.before[rank].effort.*field);
    }
    return seconds_of(static_cast<int64_t>(most));
  };
  CheckpointCosts costs{.hash_seconds = slowest(&msg::Effort::hash_nanoseconds),
                        .dump_seconds = slowest(&msg::Effort::dump_nanoseconds),
                        .wait_seconds = slowest(&msg::Effort::save_wait_nanoseconds),
                        .save_seconds = event.unix_seconds - cut_.saving_unix_seconds,
                        .stopped = !cut_.resumed,
                        .recipes_allowed = cut_.recipes_allowed};
  if (cut_.resumed) {
    costs.resume_seconds =
        std::max(0.0, cut_.began_unix_seconds + event.stall_seconds - cut_.saving_unix_seconds);
  }
  if (!cut_.predicted) return costs;
  costs.step_position = cut_.predicted->position;
  costs.written_bytes = cut_.predicted->written_bytes;
  costs.predicted_bytes = cut_.predicted->device_bytes;
  if (cut_.resumed) costs.predicted_stall_seconds = cut_.predicted->stall_seconds;
  return costs;
}

void CostKeeper::complete(JobEvent& event, const Machine& machine) {
  event.phases = std::exchange(phases_, {});
  // The job ran through all of those.
  if (event.kind == EventKind::kTakeover)
    event.phases = {{name_of(Phase::kRunning), event.phases.front().unix_seconds}};
  if (event.kind == EventKind::kCommitted) event.costs = costs(event, machine);
  model_.note(event);
}

}  // namespace reprise::coordinator
