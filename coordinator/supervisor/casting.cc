#include "coordinator/supervisor/casting.h"

#include <fmt/format.h>

#include "common/base/environment.h"
#include "common/base/log.h"
#include "coordinator/supervisor/device_choice.h"
#include "coordinator/supervisor/job_directory.h"
#include "coordinator/supervisor/meeting.h"
#include "coordinator/supervisor/torchrun.h"

namespace reprise {
namespace {

// A job that is resumed keeps its number, whatever this host has.
Result<uint32_t> ranks_for(const Workers& workers, const RunFlags& flags) {
  const bool is_number = std::isdigit(workers.count.front()) != 0;
  Result<uint32_t> wanted = count_workers(workers.count, is_number ? 0 : count_gpus(flags.device));
  if (flags.fresh || flags.unprotected) return wanted;
  const Result<JobIdentity> held = read_job_identity(flags.directory);
  if (!held || held->command != flags.command) return wanted;
  if (held->ranks == 1 && wanted && *wanted != 1) return Error{"the job began with one rank"};
  return is_number ? wanted : held->ranks;
}

// As torchrun does, it overrules the user's RANK and the like.
Result<Cast> cast_workers(Result<Workers> workers, const RunFlags& flags) {
  if (!workers) return workers.error();
  const uint32_t ranks = REPRISE_TRY(ranks_for(*workers, flags));
  auto& environment = workers->environment;
  environment["ROLE_WORLD_SIZE"] = std::to_string(ranks);
  if (ranks > 1 && std::getenv("OMP_NUM_THREADS") == nullptr) environment["OMP_NUM_THREADS"] = "1";
  Cast cast{std::to_string(ranks), workers->command, {}, {"ROLE_RANK"}, true};
  for (const auto& [name, value] : environment)
    cast.environment.push_back(fmt::format("{}={}", name, value));
  for (const char* name : kUsualRankVariables) {
    if (!environment.contains(name)) cast.rank_variables.emplace_back(name);
  }
  return cast;
}

}  // namespace

Cast Cast::of(const RunFlags& flags, bool is_launched, bool quietly) {
  const bool has_ranks = flags.has_ranks || is_launched;
  if (const std::optional<Result<Workers>> workers = read_torchrun(flags.command)) {
    const Result<Cast> cast = is_launched ? Error{"another launcher has started the ranks"}
                              : has_ranks ? Error{"-n is given"}
                                          : cast_workers(*workers, flags);
    if (cast) {
      if (!quietly) say("running torchrun's {} worker(s) as ranks, in its place", cast->ranks);
      return *cast;
    }
    if (!quietly) {
      say("torchrun itself runs in a rank, since {}. A rank holds only one CUDA process, so for "
          "GPUs use `reprise run -n N -- python SCRIPT`",
          cast.error().cause);
    }
  }
  Cast cast{flags.ranks, flags.command};
  // Libraries take these for a sign of a distributed job, so a lone program is spared them.
  if (has_ranks) cast.rank_variables = unset_rank_variables();
  if (flags.ranks != "1" && !is_launched && !quietly && !variable("RANK").empty())
    say("RANK is already set, so it is {} in every rank", variable("RANK"));
  return cast;
}

std::vector<std::string> Cast::settings() const {
  std::vector<std::string> all = environment;
  if (!rank_variables.empty())
    all.push_back(fmt::format("{}={}", kWantedVariables, fmt::join(rank_variables, ",")));
  return all;
}

}  // namespace reprise
