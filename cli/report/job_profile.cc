#include "cli/report/job_profile.h"

#include <nlohmann/json.hpp>

#include "analysis/explain/names.h"
#include "checkpoint/catalog/event_log.h"
#include "checkpoint/catalog/profile_files.h"
#include "common/base/clock.h"
#include "coordinator/service/decision_log.h"

namespace reprise::cli {
namespace {

std::optional<profile::Ceilings> ceilings_in(const std::string& text) try {
  const auto json = nlohmann::json::parse(text);
  return profile::Ceilings{json.at("bytes_per_second"), json.at("operations_per_second")};
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

}  // namespace

Result<JobProfile> JobProfile::load(const std::string& directory) {
  const JobIdentity job = REPRISE_TRY(read_job_identity(directory));
  const JobPaths paths(directory);
  const bool running = job_is_running(directory);
  std::vector<JobEvent> events = REPRISE_TRY(read_events(directory));
  const msg::StepShapes shapes = read_step_shapes(paths);
  JobProfile loaded{
      .job = job,
      .state = running ? "running" : state_of(JobHistory::of(events)),
      .model = profile::CostModel(job.ranks, job.origin.memory == "driver", shapes, events),
      .ceilings = ceilings_in(read_ceilings(paths)),
      .last_decision = last_decision_json(paths)};

  profile::TraceBuilder builder(job.ranks);
  for (uint32_t rank = 0; rank < job.ranks; ++rank) {
    loaded.damaged_bytes += REPRISE_TRY(read_trace(paths, rank, [&](const msg::TraceBlock& block) {
      loaded.cost_nanoseconds += block.cost_nanoseconds;
      builder.add(rank, block);
    }));
  }
  loaded.trace = std::move(builder).finish(shapes);
  for (const msg::Name& name : loaded.model.leading().names)
    loaded.trace.names.try_emplace(name.id, text_of(name.text));

  // A new run of a job that died holds the directory a while before it logs anything.
  const double now = seconds_of(unix_nanoseconds());
  const double seen = read_sign_of_life(paths).value_or(0);
  loaded.goodput = profile::goodput_of(events, running && now - seen < 5 ? now : seen, running);
  loaded.totals = profile::analyse(loaded.trace, loaded.goodput.disturbed);
  loaded.events = std::move(events);
  return loaded;
}

std::string JobProfile::name(uint64_t id, bool is_kernel) const {
  return is_kernel ? explain::demangled(trace.name(id)) : trace.name(id);
}

int64_t JobProfile::origin() const {
  int64_t first = goodput.wall.parts().empty() ? INT64_MAX : goodput.wall.parts().front().begin;
  for (const profile::RankTrace& rank : trace.ranks) {
    if (!rank.spans.empty()) first = std::min(first, rank.spans.front().begin);
  }
  return first;
}

}  // namespace reprise::cli
