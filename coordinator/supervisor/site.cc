#include "coordinator/supervisor/site.h"

#include "common/base/log.h"
#include "common/base/tcp.h"
#include "coordinator/supervisor/installation.h"

namespace reprise {
namespace {

using Kind = Launcher::Kind;

// For asking to be requeued.
constexpr std::chrono::seconds kTimeKeptBack{5};
// A SIGTERM within this of the time limit is the warning that `sbatch --signal` asks for.
constexpr std::chrono::minutes kLongestWarning{15};

uint64_t nanoseconds_of(Clock::duration time) { return std::chrono::nanoseconds(time).count(); }

Result<Launcher> choose_launcher(const RunFlags& flags, const std::optional<OuterLaunch>& outer,
                                 const std::optional<SlurmJob>& slurm) {
  if (outer) {
    if (!flags.hosts.empty())
      return Error{"--hosts has no use under another launcher", "give that launcher the hosts"};
    return Launcher{.kind = Kind::kOuter, .environment = outer->environment};
  }
  const bool may_use_srun = slurm && SlurmJob::can_start_steps() && flags.launcher != "mpirun";
  if (std::optional<std::string> srun = may_use_srun ? slurm->srun() : std::nullopt)
    return Launcher{.kind = Kind::kSrun, .program = *srun};
  if (flags.launcher == "srun") {
    return Error{"--launcher srun needs a Slurm job, and an srun that has PMIx",
                 "use it under sbatch or salloc, and see `srun --mpi=list`"};
  }
  if (may_use_srun)
    say("srun has no PMIx here, so mpirun starts the ranks; a preemption may then come unseen");
  return Launcher{.program = REPRISE_TRY(find_mpirun())};
}

Result<std::vector<HostOffer>> choose_hosts(const RunFlags& flags, const Site& site,
                                            uint32_t ranks) {
  std::vector<HostOffer> offers = REPRISE_TRY(parse_hosts(flags.hosts));
  uint64_t slots = 0;
  for (const HostOffer& offer : offers) slots += offer.slots;
  if (slots != 0 && slots < ranks)
    return Error{fmt::format("--hosts has {} slots for {} ranks", slots, ranks), "name more"};
  if (!offers.empty() || !site.slurm) return offers;
  if (!SlurmJob::can_start_steps()) {
    if (ranks > 1 && site.slurm->nodes().size() > 1)
      say("this is a step of its Slurm job, so all ranks run on this node");
    return offers;
  }
  offers = site.slurm->nodes();
  if (offers.empty() && site.launcher.kind == Kind::kSrun)
    return Error{"Slurm names no nodes for this job", "give them with --hosts"};
  if (offers.size() == 1 && site.launcher.kind == Kind::kMpirun) offers.clear();
  return offers;
}

void take_times(Site& site, msg::Placement& placement) {
  if (const auto grace = placement.grace_nanoseconds == 0 ? site.slurm->grace() : std::nullopt)
    placement.grace_nanoseconds = std::max<uint64_t>(1, nanoseconds_of(*grace));
  const std::optional<Clock::duration> left = site.slurm->time_left();
  if (!left) return;
  const uint64_t end = nanoseconds_of(Clock::now().time_since_epoch() +
                                      std::max<Clock::duration>(*left - kTimeKeptBack, {}));
  site.deadline_is_slurms =
      placement.deadline_nanoseconds == 0 || end < placement.deadline_nanoseconds;
  if (site.deadline_is_slurms) placement.deadline_nanoseconds = end;
}

}  // namespace

Result<Site> Site::survey(Children& children, const RunFlags& flags,
                          const std::optional<OuterLaunch>& outer, msg::Plan& plan) {
  Site site{.hosts = HostPool({}, plan.ranks)};
  if (!flags.levelled && (!outer || outer->rank == 0)) site.slurm = SlurmJob::find(children);
  site.launcher = REPRISE_TRY(choose_launcher(flags, outer, site.slurm));
  site.launcher.ranks = plan.ranks;
  if (outer) {
    site.ranks_on_a_host = outer->ranks_on_a_host;
    plan.spans_hosts = outer->ranks_on_a_host < outer->ranks;
  } else {
    const std::vector<HostOffer> offers = REPRISE_TRY(choose_hosts(flags, site, plan.ranks));
    site.hosts = HostPool(offers, plan.ranks);
    site.ranks_on_a_host = site.hosts.most_ranks_on_a_host();
    plan.spans_hosts = offers.size() > 1 || (offers.size() == 1 && offers[0].name != node_name());
  }
  site.launcher.spans_hosts = plan.spans_hosts;
  plan.spans_hosts |= !flags.address.empty();
  plan.address = flags.address.empty() ? host_name() : flags.address;
  // mpirun sends that signal itself, when it gives a job up.
  plan.heeds_agents_signals = site.launcher.kind != Kind::kMpirun;
  if (site.slurm && !flags.unprotected) take_times(site, plan.placement);
  return site;
}

void Site::requeue_after(coordinator::StopCause cause, bool has_progressed) const {
  using coordinator::StopCause;
  if (!slurm || cause == StopCause::kWish) return;
  if (slurm->is_being_preempted()) return slurm->requeue("preempted");
  const bool out_of_time =
      cause == StopCause::kDeadline
          ? deadline_is_slurms
          : cause == StopCause::kSignal &&
                slurm->time_left().value_or(Clock::duration::max()) < kLongestWarning;
  if (!out_of_time && cause != StopCause::kLoss) return;
  if (has_progressed)
    return slurm->requeue(out_of_time ? "the time limit is near" : "a node is lost");
  // It would come back to the same end, for ever.
  say("not requeueing, since this run has saved no progress; see whether the job hangs, and submit "
      "it again");
}

}  // namespace reprise
