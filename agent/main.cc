// reprise-agent [JOB_DIRECTORY]: one MPI rank of a job, started by `reprise run`. Rank 0's argument
// counts for all. Without one there is nothing to do, and they end at once.

#include <unistd.h>

#include "agent/agent.h"
#include "agent/sigterm.h"
#include "common/base/environment.h"
#include "common/base/log.h"
#include "common/base/scratch.h"
#include "common/base/tcp.h"
#include "common/protocol/job_event.h"
#include "common/protocol/rank_variables.h"
#include "common/protocol/rpc/coordinator_address.h"

namespace {

using namespace reprise;

// Kept through a failure: the end of its connection tells the coordinator that this process has
// gone.
CoordinatorLink* coordinator = nullptr;

// Every host reaches the coordinator's. So rank 0's address is the one by which it goes there, or,
// if it is there itself, the one by which another rank comes. The latter is empty, and loopback
// does, if all nodes are one machine.
Result<MeetingPoint> agree_on_meeting_point(MpiKeeper& mpi, const RankPlace& place,
                                            const std::string& hub) {
  const bool is_away = !place.has_all_here() && hub != host_name();
  const uint32_t speaker = REPRISE_TRY(mpi.first_that(is_away));
  std::string address;
  if (speaker == mpi.rank())
    address = speaker == 0 ? own_address_towards(hub) : outer_address_of(hub);
  if (speaker != mpi.ranks()) address = REPRISE_TRY(mpi.first_ranks(address, speaker));
  const MeetingPoint own{address.empty() ? kLoopback : address,
                         mpi.rank() == 0 ? free_meeting_port() : uint16_t{}};
  return MeetingPoint::parse(REPRISE_TRY(mpi.first_ranks(own.text())));
}

Status add_rank_variables(MpiKeeper& mpi, const std::string& hub,
                          std::vector<std::string>& environment) {
  const RankPlace place = RankPlace::find();
  const MeetingPoint point = REPRISE_TRY(agree_on_meeting_point(mpi, place, hub));
  for (const std::string& setting : rank_settings(wanted_rank_variables(), place, point))
    set_variable(environment, setting);
  return {};
}

Status keep_rank(MpiKeeper& mpi, const std::string& directory,
                 std::vector<std::string> environment) {
  mark_sigterm_at(JobPaths(directory).agent_link(mpi.rank()) + JobPaths::kSignalledSuffix);
  const CoordinatorAddress address = REPRISE_TRY(await_coordinator_address(directory));
  REPRISE_TRY(add_rank_variables(mpi, address.host, environment));
  Listener packs;
  if (address.spans_hosts()) packs = REPRISE_TRY(listen_on_tcp(true));
  const msg::Host host{.name = node_name(), .port = packs.port};
  coordinator =
      REPRISE_TRY(CoordinatorLink::join({directory, mpi.rank(), mpi.ranks(), host}, address))
          .release();

  msg::AgentSettings settings = coordinator->settings();
  std::optional<Scratch> scratch;
  if (settings.scratch.empty())
    settings.scratch = scratch.emplace(REPRISE_TRY(Scratch::make(1))).path();
  const auto tier =
      REPRISE_TRY(LocalTier::open(settings, mpi.rank(), std::move(packs.socket), address.lease));
  Ledger ledger = REPRISE_TRY(Ledger::create());
  const auto tracer = REPRISE_TRY(Tracer::start(*coordinator, mpi.rank()));
  Application application(std::move(settings), std::move(environment), mpi, *tier,
                          coordinator->host_address());
  return Agent(mpi, *coordinator, *tracer, std::move(ledger), application).run();
}

// All run rank 0's command, which must not pass for another's.
Status check_one_job(MpiKeeper& mpi, const std::string& mark) {
  const uint32_t odd = REPRISE_TRY(mpi.first_that(REPRISE_TRY(mpi.first_ranks(mark)) != mark));
  if (odd == mpi.ranks()) return {};
  mpi.finish();
  if (mpi.rank() != 0) _exit(kExitOurFailure);
  return Error{
      fmt::format("rank {} cannot start, or has another command, directory or --dir than rank 0",
                  odd),
      "give all the same, and put what differs in a script that they run; or add "
      "--launcher mpirun for a job of its own in each"};
}

Status take_part(const std::string& own_directory) {
  const std::string mark = variable(kJobMarkVariable);
  unsetenv(kJobMarkVariable);
  // Before MPI_Init adds to it.
  std::vector<std::string> environment = whole_environment();
  const auto mpi = REPRISE_TRY(MpiKeeper::start());
  REPRISE_TRY(check_one_job(*mpi, mark));
  const std::string directory = REPRISE_TRY(mpi->first_ranks(own_directory));
  if (directory.empty()) {
    mpi->finish();
    return {};
  }
  const Status kept = keep_rank(*mpi, directory, std::move(environment));
  if (!kept) return kept.error().within(fmt::format("rank {}", mpi->rank()));
  delete coordinator;
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2) {
    say("this program is a part of `reprise run`; start that instead");
    return kExitOurFailure;
  }
  catch_sigterm();
  const Status kept = take_part(argc == 2 ? argv[1] : "");
  if (kept && Summaries::left_running()) _exit(0);
  if (kept) return 0;
  if (coordinator == nullptr || !coordinator->is_dismissed()) say_line(kept.error().text());
  // MPI's thread may be inside a call that will never return.
  _exit(coordinator == nullptr ? kExitOurFailure : kExitRunAgain);
}
