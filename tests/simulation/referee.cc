#include "tests/simulation/referee.h"

#include <algorithm>

#include "tests/simulation/world.h"

namespace reprise::simulation {
namespace {

namespace effect = coordinator::effect;

bool mentions(const JobEvent& event, const char* words) {
  return event.text.find(words) != std::string::npos;
}

}  // namespace

bool Referee::is_stale(const coordinator::Input& input) const {
  const auto* reported = std::get_if<coordinator::input::Reported>(&input);
  return reported != nullptr && reported->report.epoch < epoch_ &&
         !msg::is_one_of<msg::Standing, msg::DeviceLost>(reported->report.body);
}

void Referee::check(const coordinator::Effect& effect) {
  std::visit(Overloaded{
                 [&](const effect::Send& send) { epoch_ = send.command.epoch; },
                 [&](const effect::Record& record) { check_event(record.event); },
                 [&](const effect::End& end) { check_end(end.event); },
                 [&](const effect::CutEnded& ended) {
                   require(!ended.error.empty() || world_.disk.manifests.contains(ended.cut),
                           "nothing is lost", "checkpoint {} is reported, and not on disk",
                           ended.cut);
                 },
                 [](const auto&) {},
             },
             effect);
}

void Referee::check_event(const JobEvent& event) {
  // Deadlines and the hang watch would otherwise hide a deadlock of the protocol's own.
  const Excuses& excuses = world_.faults.excuses();
  const bool has_waited = mentions(event, "took more than") || mentions(event, "a hang of");
  require(!has_waited || excuses.stalls != 0 || excuses.stuck_disk, "no wait without a cause", "{}",
          event.text);
  require(!mentions(event, "parked at different calls") || has_a_process_left(),
          "an agreement stays true", "{}", event.text);
  Tally& tally = world_.tally;
  tally.commits += event.kind == EventKind::kCommitted;
  tally.abandoned += event.kind == EventKind::kAbandoned;
  tally.takeovers += event.kind == EventKind::kTakeover;
  if (event.kind != EventKind::kRecovery) return;
  ++recoveries_;
  require(recoveries_ <= excuses.faults || excuses.stalls != 0, "no recovery without a cause",
          "{} recoveries follow {} faults", recoveries_, excuses.faults);
  tally.replays += event.rung == RecoveryRung::kReexecute;
  tally.rollbacks += event.rung == RecoveryRung::kRollback;
  tally.relaunches += event.rung == RecoveryRung::kRelaunch;
}

// Its counters go with it.
bool Referee::has_a_process_left() const {
  for (uint32_t rank = 0; rank < world_.program.ranks(); ++rank) {
    const Application* application = world_.agent(rank).application();
    if (application == nullptr || application->memory().has_said_goodbye ||
        application->memory().exit_code)
      return true;
  }
  return false;
}

void Referee::check_end(const JobEvent& event) {
  check_event(event);
  const Excuses& excuses = world_.faults.excuses();
  if (event.outcome == Outcome::kCompleted) check_results();
  if (event.outcome == Outcome::kFailed || event.outcome == Outcome::kRefused) {
    require(excuses.suspicions >= 2 || (excuses.stuck_disk && mentions(event, "disk")),
            "a job survives a fault", "{}", event.text);
  }
  if (event.outcome == Outcome::kStopped && event.checkpoint != 0) {
    require(world_.disk.manifests.contains(event.checkpoint) || excuses.damage ||
                excuses.suspicions != 0,
            "nothing is lost", "it stops at checkpoint {}, which is not on disk", event.checkpoint);
  }
}

void Referee::check_prepare(const effect::Prepare& prepare) const {
  const Excuses& excuses = world_.faults.excuses();
  require(prepare.below == UINT64_MAX || excuses.damage || excuses.suspicions >= 2,
          "nothing is lost", "checkpoint {} is given up for one failure", prepare.below);
  require(prepare.shuns_from == 0 || excuses.stalls != 0, "nothing is lost",
          "the newest checkpoint is passed over");
  for (uint32_t rank = 0; rank < world_.program.ranks() && !prepare.only_looks; ++rank) {
    require(world_.agent(rank).application() == nullptr, "files roll back",
            "files are put back while rank {} lives", rank);
  }
}

void Referee::check_commit(const effect::Commit& commit) const {
  const uint64_t id = commit.point.checkpoint;
  require(!world_.disk.manifests.contains(id), "fresh ids", "checkpoint {} is replaced", id);
  std::vector<const Snapshot*> cut;
  for (const msg::RankImage& image : commit.point.images) {
    const Snapshot* snapshot = world_.disk.find(image);
    require(snapshot != nullptr && snapshot->rank == cut.size() && snapshot->cut == id &&
                snapshot->epoch == commit.epoch,
            "whole checkpoints", "checkpoint {} lacks the image of rank {}", id, cut.size());
    check_snapshot(*snapshot, image);
    cut.push_back(snapshot);
  }
  check_consistency(cut);
}

void Referee::check_snapshot(const Snapshot& snapshot, const msg::RankImage& image) const {
  const auto& [rank, epoch, cut, memory, letters, chunks, attached] = snapshot;
  // One that has been handed over is a part of the application's own history.
  const bool may_be_own = memory.exit_code && world_.faults.excuses().suspicions >= 2;
  require(may_be_own || (!memory.latent_fault && !memory.exit_code), "no fault is saved",
          "checkpoint {} holds a failure of rank {}", cut, rank);
  require(!memory.blocked_in && memory.on_device.empty(), "consistent cut",
          "rank {} is inside a collective at cut {}", rank, cut);
  for (const msg::ChunkRef& chunk : image.allocations[0].chunks) {
    require(world_.disk.holds(chunk), "whole checkpoints", "checkpoint {} lacks a chunk of rank {}",
            cut, rank);
  }
  const auto lengths = world_.disk.journal.find(cut);
  require(
      lengths != world_.disk.journal.end() &&
          lengths->second[rank] == world_.program.count(rank, memory.next, StepKind::kAppend, 0),
      "files roll back", "the journal does not have the file of rank {} as it was at cut {}", rank,
      cut);
}

void Referee::check_consistency(const std::vector<const Snapshot*>& cut) const {
  const Program& program = world_.program;
  const auto made = [&](uint32_t rank, StepKind kind, uint32_t operand) {
    return program.count(rank, cut[rank]->memory.next, kind, operand);
  };
  for (uint32_t id = 0; id < program.communicators.size(); ++id) {
    std::set<size_t> counts;
    for (const uint32_t rank : program.communicators[id])
      counts.insert(made(rank, StepKind::kCollective, id) +
                    made(rank, StepKind::kAsyncCollective, id));
    require(counts.size() == 1, "consistent cut", "cut {} divides a collective on communicator {}",
            cut[0]->cut, id);
  }
  const auto is_member = [](const Snapshot* one) {
    return one->attached && one->memory.gate.calls() != 0;
  };
  require(std::ranges::all_of(cut, is_member) || std::ranges::none_of(cut, is_member),
          "consistent cut", "cut {} has only some members of a communicator", cut[0]->cut);
  for (uint32_t from = 0; from < program.ranks(); ++from) {
    for (uint32_t to = 0; to < program.ranks(); ++to) {
      const size_t kept = std::ranges::count(cut[to]->letters, from, &Letter::from);
      require(made(from, StepKind::kSend, to) == made(to, StepKind::kReceive, from) + kept,
              "consistent cut", "cut {} loses or repeats a message from rank {} to rank {}",
              cut[0]->cut, from, to);
    }
  }
}

void Referee::check_start(uint32_t rank, uint64_t epoch, const msg::Start& start) {
  require(std::exchange(epoch_of_rank_[rank], epoch) < epoch, "fresh ids",
          "rank {} starts in epoch {} after one that is no older", rank, epoch);
  const Snapshot* snapshot = world_.disk.find(start.image);
  const uint64_t restored = snapshot == nullptr ? 0 : snapshot->cut;
  require(checkpoint_of_epoch_.try_emplace(epoch, start.checkpoint).first->second == restored &&
              (snapshot == nullptr || snapshot->rank == rank),
          "unmixed restores", "rank {} starts epoch {} from cut {}", rank, epoch, restored);
  require(restored == 0
              ? world_.disk.manifests.empty()
              : !world_.disk.manifests.empty() && world_.disk.manifests.rbegin()->first == restored,
          "nothing is lost", "rank {} starts from {}, and not from the newest", rank, restored);
}

void Referee::check_results() const {
  require(world_.disk.files == world_.program.files, "same result",
          "the job completes with other files than an undisturbed run");
}

}  // namespace reprise::simulation
