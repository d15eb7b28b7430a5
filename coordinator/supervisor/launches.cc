#include "coordinator/supervisor/launches.h"

#include <fmt/format.h>

#include "checkpoint/catalog/event_log.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/scratch.h"
#include "common/base/tcp.h"
#include "common/protocol/run_claim.h"

namespace reprise {
namespace {

using coordinator::LaunchEnd;
using coordinator::StopCause;

constexpr int kMostLaunchesWithoutProgress = 5;
// Before the second relaunch without progress. It then doubles, so that a passing cause can pass.
constexpr std::chrono::milliseconds kFirstPause{1000};
constexpr int kMostRoundsOfAsking = 3;
constexpr std::chrono::seconds kLeastTimeToAnswer{5};

LaunchEnd stopped_by(StopCause cause) { return {Outcome::kStopped, kExitRunAgain, cause}; }

void back_off(Children& children, int fruitless) {
  if (fruitless == 0 || fruitless + 1 == kMostLaunchesWithoutProgress) return;
  const auto pause = kFirstPause * (1 << (fruitless - 1));
  say("relaunching in {} s", pause.count() / 1000);
  children.sleep_unless_stopped(Clock::now() + pause);
}

void blame(HostPool& hosts, uint32_t rank) {
  const std::vector<std::string> placed = hosts.host_of_each_rank();
  if (rank >= placed.size() || !hosts.blame(placed[rank])) return;
  const std::string spare = hosts.replace(placed[rank]);
  if (!spare.empty()) say("{} keeps failing: {} takes its ranks", placed[rank], spare);
}

// False if some ranks are left without a host that answers.
Result<bool> replace_silent_hosts(Children& children, Site& site, const msg::Plan& plan) {
  const Scratch scratch = REPRISE_TRY(Scratch::make(1));
  Launcher launcher = site.launcher;
  launcher.scratch = scratch.path();
  const auto limit = std::max<Clock::duration>(
      kLeastTimeToAnswer, std::chrono::nanoseconds(plan.node_timeout_nanoseconds / 2));
  std::map<std::string, int> silences;
  for (std::vector<std::string> doubted = site.hosts.in_use(); !doubted.empty();) {
    const Deadline began = Clock::now();
    const auto silent = REPRISE_TRY(find_silent_hosts(children, launcher, doubted, limit));
    doubted.clear();
    if (children.stop_asked()) break;
    for (const std::string& host : silent) {
      if (++silences[host] == kMostRoundsOfAsking) {
        say("{} does not answer, and no spare host does", host);
        return false;
      }
      const std::string spare = site.hosts.replace(host);
      if (!spare.empty()) say("{} does not answer: {} takes its ranks", host, spare);
      doubted.push_back(spare.empty() ? host : spare);
      if (spare.empty()) children.sleep_unless_stopped(began + limit);
    }
  }
  return true;
}

Status spend_restarts(msg::Plan& plan, uint64_t restarts) {
  if (plan.limits_restarts && restarts > plan.restarts_left)
    return Error{"--max-restarts allows no more", "the same command resumes the job"};
  plan.restarts_left -= std::min<uint64_t>(restarts, plan.restarts_left);
  return {};
}

// Finds hosts for a job that has lost a launch. If it has none and `never_ran`, that is an error:
// running it again would not help, as status 75 says that it does.
Result<bool> can_relaunch(Children& children, Site& site, const msg::Plan& plan, uint32_t lost_rank,
                          bool never_ran) {
  if (site.launcher.kind == Launcher::Kind::kOuter) {
    if (never_ran) {
      return Error{"the ranks did not all join",
                   "see above; srun needs --mpi=pmix, and all hosts must reach rank 0's"};
    }
    say("the ranks are another launcher's; the same command resumes the job");
    return false;
  }
  blame(site.hosts, lost_rank);
  const bool has_hosts = REPRISE_TRY(replace_silent_hosts(children, site, plan));
  if (has_hosts || !never_ran) return has_hosts;
  return Error{"the job cannot start",
               "check the hosts' names, and that the launcher reaches them"};
}

Result<LaunchEnd> launch_once(Children& children, const Site& site, const ProtectedParts& parts,
                              msg::Plan plan, bool& launched) {
  Launcher launcher = site.launcher;
  launcher.hosts = site.hosts.host_of_each_rank();
  const Scratch scratch = REPRISE_TRY(Scratch::make(site.ranks_on_a_host));
  launcher.scratch = scratch.path();
  if (!launcher.is_remote()) plan.agents.scratch = scratch.path();
  plan.launch = random_u64();
  if (!plan.agents.pack_secret.empty()) plan.agents.pack_secret = make_secret();
  return launch_protected(children, launcher, parts, plan, launched);
}

}  // namespace

Result<LaunchEnd> launch_until_ended(Children& children, Site& site, const ProtectedParts& parts,
                                     msg::Plan plan, bool& launched) {
  const std::string& directory = plan.agents.directory;
  const uint64_t first_epoch = REPRISE_TRY(read_history(directory)).epoch;
  uint64_t committed = 0;
  for (int fruitless = 0;; ++fruitless) {
    const JobHistory history = REPRISE_TRY(read_history(directory));
    if (history.ended_as(Outcome::kCompleted))
      return LaunchEnd{Outcome::kCompleted, history.end->status};
    if (std::exchange(committed, history.committed) != history.committed) fruitless = 0;
    if (fruitless == kMostLaunchesWithoutProgress) {
      return Error{fmt::format("giving up after {} launches without a new checkpoint", fruitless),
                   "remove the cause given above and run the same command again"};
    }
    outwait_earlier_launch(children, directory);
    if (has_lost_claim(directory, plan.claim)) return Error{kOustedText};
    if (children.stop_asked()) {
      say("stopped without a new checkpoint; the same command resumes from the last one, if any");
      return children.interrupted_twice() ? LaunchEnd{Outcome::kStopped, 128 + SIGINT}
                                          : stopped_by(StopCause::kSignal);
    }

    const LaunchEnd end = REPRISE_TRY(launch_once(children, site, parts, plan, launched));
    if (end.outcome != Outcome::kLost) return end;
    if (plan.no_recovery) return LaunchEnd{Outcome::kFailed, 128 + SIGKILL};
    const JobHistory after = REPRISE_TRY(read_history(directory));
    if (after.ended_as(Outcome::kCompleted) || children.stop_asked()) {
      fruitless = -1;  // The next round sees to either.
      continue;
    }
    REPRISE_TRY(spend_restarts(plan, after.rollbacks - history.rollbacks + 1));
    if (!REPRISE_TRY(can_relaunch(children, site, plan, end.lost_rank, after.epoch == first_epoch)))
      return stopped_by(StopCause::kLoss);
    if (after.committed == committed) back_off(children, fruitless);
  }
}

}  // namespace reprise
