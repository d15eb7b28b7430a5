// reprise-agent JOB_DIRECTORY: one MPI rank of a job, started by `reprise run` through the
// launcher.

#include <unistd.h>

#include "agent/agent.h"
#include "common/base/log.h"

namespace {

using namespace reprise;

constexpr int kOurFailure = 125;

Status keep_rank(const std::string& directory) {
  // Before MPI_Init adds to it.
  std::vector<std::string> environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    environment.emplace_back(*variable);
  }
  const auto mpi = REPRISE_TRY(MpiKeeper::start());
  const auto coordinator = REPRISE_TRY(CoordinatorLink::join(directory, mpi->rank(), mpi->ranks()));
  Ledger ledger = REPRISE_TRY(Ledger::create());
  const auto tracer = REPRISE_TRY(Tracer::start(*coordinator, mpi->rank()));
  const Status kept =
      Agent(*mpi, *coordinator, *tracer, std::move(ledger), std::move(environment)).run();
  if (!kept) return kept.error().within(fmt::format("rank {}", mpi->rank()));
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    say("this program is a part of `reprise run`; start that instead");
    return kOurFailure;
  }
  const Status kept = keep_rank(argv[1]);
  if (kept && Summaries::left_running()) _exit(0);
  if (kept) return 0;
  say_line(kept.error().text());
  _exit(kOurFailure);  // MPI's thread may be inside a call that will never return.
}
