#include "cli/report/levelled.h"

#include <unistd.h>

#include "common/base/files.h"

namespace reprise::cli {
namespace {

constexpr int kProfileFormat = 1;

std::string mark_file(const std::string& directory) { return directory + "/profile.json"; }

Document mark_in(const std::string& directory) {
  const Result<std::string> text = read_file(mark_file(directory));
  const Document mark = Document::parse(text ? *text : "", nullptr, false);
  return mark.is_object() && mark.contains("reprise_profile") ? mark : Document();
}

// From when the application was started to its end.
Document describe_run(const LevelledRun& run, const JobProfile& job, const Document& trace) {
  const auto started = std::ranges::find(job.events, EventKind::kStarted, &JobEvent::kind);
  const bool ran = started != job.events.end();
  const Document& steps = trace["steps"];
  return {{"level", run.name},
          {"seconds", ran ? job.events.back().unix_seconds - started->unix_seconds : 0},
          {"launches", ran ? job.events.back().launches.total : 0},
          {"step_seconds", steps.is_null() ? Document() : steps["median_seconds"]}};
}

// By steps where both runs have them, since those leave the start out.
Document overhead_of(const Document& run, const Document& before) {
  const bool by_step = !run["step_seconds"].is_null() && !before["step_seconds"].is_null();
  const auto pace = [&](const Document& it) {
    return by_step ? it["step_seconds"].get<double>()
                   : it["seconds"].get<double>() / std::max(it["launches"].get<double>(), 1.0);
  };
  return ratio(pace(run) - pace(before), pace(before));
}

// A span on the host takes its mean time from the run in which nothing beneath it was recorded.
void take_host_times(Document& rows, const Document& lighter) {
  std::map<std::string, double> means;
  for (const Document& row : lighter) {
    if (!row["mean_seconds"].is_null()) means[row["name"]] = row["mean_seconds"];
  }
  for (Document& row : rows) {
    const auto mean = means.find(row["name"]);
    if (mean == means.end() || !(row["mean_seconds"] > 0)) continue;
    const double scale = mean->second / row["mean_seconds"].get<double>();
    for (const char* key : {"seconds", "mean_seconds", "own_seconds", "wait_seconds"}) {
      if (row.contains(key) && row[key].is_number()) row[key] = row[key].get<double>() * scale;
    }
  }
  std::stable_sort(rows.begin(), rows.end(), [](const Document& a, const Document& b) {
    return a["seconds"] > b["seconds"];
  });
}

}  // namespace

std::string run_directory(const std::string& directory, const LevelledRun& run) {
  return directory + "/runs/" + run.name;
}

bool holds_a_profile(const std::string& directory) { return !mark_in(directory).is_null(); }

Status mark_profile(const std::string& directory, bool complete) {
  const std::string path = mark_file(directory);
  if (access(path.c_str(), F_OK) == 0 && !holds_a_profile(directory))
    return Error{path + " is in the way", "name another directory with --dir"};
  const Document mark{{"reprise_profile", kProfileFormat}, {"complete", complete}};
  return publish_file(path, bytes_of(mark.dump() + "\n"));
}

Result<JobProfile> describe_profile(const std::string& directory, Document& document) {
  Document mark = mark_in(directory);
  if (mark["reprise_profile"] != kProfileFormat)
    return Error{directory + " holds a profile of a newer format", "use the Reprise that made it"};
  if (mark["complete"] != true) {
    return Error{"the profile in " + directory + " is not complete",
                 "wait for `reprise profile`, run it again, or name one of its runs/ with --dir"};
  }
  add_job(REPRISE_TRY(JobProfile::load(run_directory(directory, kCheckpointRun))), document);
  std::optional<JobProfile> job;
  std::map<msg::ProfileMode, Document> traces;
  Document runs = Document::array();
  for (const LevelledRun& run : kLevelledRuns) {
    job = REPRISE_TRY(JobProfile::load(run_directory(directory, run)));
    add_trace(*job, traces[run.mode]);
    Document row = describe_run(run, *job, traces[run.mode]);
    row["overhead"] = runs.empty() ? Document() : overhead_of(row, runs.back());
    runs.push_back(row);
  }
  document.update(traces[msg::ProfileMode::kKernels]);
  document["trace"]["sampled"] = false;
  document["runs"] = runs;
  if (!document["steps"].is_null() && !runs[1]["step_seconds"].is_null())
    document["steps"]["median_seconds"] = runs[1]["step_seconds"];
  take_host_times(document["ranges"], traces[msg::ProfileMode::kRanges]["ranges"]);
  take_host_times(document["calls"], traces[msg::ProfileMode::kCalls]["calls"]);
  take_host_times(document["collectives"], traces[msg::ProfileMode::kCalls]["collectives"]);
  return std::move(*job);
}

}  // namespace reprise::cli
