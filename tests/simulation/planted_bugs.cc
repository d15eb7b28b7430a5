#include "tests/simulation/planted_bugs.h"

namespace reprise::simulation {
namespace {

// The message, if it is of that kind and the bug is planted.
template <typename Kind>
Kind* when(bool planted, auto& body) {
  return planted ? std::get_if<Kind>(&body) : nullptr;
}

void forget_one(std::vector<msg::Counter>& counters) {
  std::erase_if(counters, [](const msg::Counter& counter) { return counter.key == 1; });
}

}  // namespace

void Tamperer::alter(coordinator::Input& input) const {
  if (auto* reported = std::get_if<coordinator::input::Reported>(&input)) alter(reported->report);
  if (auto* committed =
          when<coordinator::input::Committed>(plants(Bug::kIgnoredCommitError), input))
    committed->status = {};
}

void Tamperer::alter(msg::Report& report) const {
  msg::Report::Body& body = report.body;
  if (auto* position = when<msg::Position>(plants(Bug::kUncountedCommunicator), body))
    forget_one(position->counters);
  if (auto* parked = when<msg::Parked>(plants(Bug::kUncountedCommunicator), body))
    forget_one(parked->counters);
  if (auto* parked = when<msg::Parked>(plants(Bug::kIgnoredDeviceError), body)) {
    if (parked->error.find("process") == std::string::npos) parked->error.clear();
  }
  if (auto* saved = when<msg::Saved>(plants(Bug::kIgnoredSaveError), body)) saved->error.clear();
  if (plants(Bug::kStaleEpoch)) report.epoch = std::max(report.epoch, epoch_);
  if (has_adopted_ && when<msg::Share>(plants(Bug::kNoRepeatAfterTakeover), body) != nullptr)
    body = msg::Heartbeat{};
}

void Tamperer::alter(coordinator::Effect& effect) {
  auto* send = std::get_if<coordinator::effect::Send>(&effect);
  if (send == nullptr) return;
  msg::Command::Body& body = send->command.body;
  epoch_ = send->command.epoch;
  has_adopted_ = msg::is_one_of<msg::Adopt>(body);
  if (auto* round = when<msg::Converge>(plants(Bug::kNoRelease), body)) round->release = false;
  if (auto* snapshot = when<msg::Snapshot>(plants(Bug::kNoDrain), body)) snapshot->messages = 0;
  const bool mixes = plants(Bug::kMixedRestore) && send->rank == 0;
  if (const auto* save = when<msg::Save>(mixes, body)) base_ = save->base;
  if (auto* start = when<msg::Start>(mixes && !base_.files.empty(), body)) start->image = base_;
}

coordinator::Inheritance Tamperer::alter(coordinator::Inheritance inheritance) const {
  if (plants(Bug::kReusedCutId) && inheritance.cut != 0) --inheritance.cut;
  return inheritance;
}

Deadline Tamperer::alter(Deadline next_tick, coordinator::Phase phase) const {
  const bool forgets = plants(Bug::kNoDeadline) && phase == coordinator::Phase::kSurveying;
  return forgets ? Deadline::max() : next_tick;
}

}  // namespace reprise::simulation
