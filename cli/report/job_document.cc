// The part of a report that comes from the event log and the cost model.
#include <algorithm>
#include <cmath>

#include "analysis/profile/statistics.h"
#include "checkpoint/catalog/event_log.h"
#include "cli/report/document.h"
#include "common/base/clock.h"

namespace reprise::cli {
namespace {

Document goodput_of(const profile::Goodput& goodput) {
  const auto seconds = [](const profile::Intervals& times) { return seconds_of(times.length()); };
  return {{"wall_seconds", seconds(goodput.wall)},
          {"useful_seconds", seconds(goodput.useful)},
          {"stalled_seconds", seconds(goodput.stalled)},
          {"lost_seconds", seconds(goodput.lost)},
          {"recovering_seconds", seconds(goodput.recovering)},
          {"share", ratio(seconds(goodput.useful), seconds(goodput.wall))}};
}

// The coordinator's, in the order in which they first came, and then the parts of those.
Document phases_of(const JobProfile& job) {
  std::vector<std::pair<std::string, std::vector<double>>> phases;
  const auto add = [&](const std::string& name, double seconds) {
    auto known = std::ranges::find(phases, name, [](const auto& it) { return it.first; });
    if (known == phases.end()) known = phases.insert(known, {name, {}});
    known->second.push_back(seconds);
  };
  for (const auto& [name, time] : job.goodput.phases) add(name, seconds_of(time.end - time.begin));
  for (const JobEvent& event : job.events) {
    if (event.kind != EventKind::kCommitted || event.costs.save_seconds == 0) continue;
    add("snapshotting: hash", event.costs.hash_seconds);
    add("snapshotting: dump", event.costs.dump_seconds);
    add("saving: resume", event.costs.resume_seconds);
    add("saving: wait for chunks", event.costs.wait_seconds);
  }
  Document rows = Document::array();
  for (const auto& [name, times] : phases) {
    rows.push_back({{"name", name},
                    {"count", times.size()},
                    {"seconds", std::accumulate(times.begin(), times.end(), 0.0)},
                    {"median_seconds", or_null(profile::median(times))}});
  }
  return rows;
}

double stall_of(const JobEvent& event) { return event.stall_seconds + event.costs.wait_seconds; }

Document checkpoints_of(const JobProfile& job) {
  Document rows = Document::array();
  for (const JobEvent& event : job.events) {
    if (event.kind != EventKind::kCommitted) continue;
    rows.push_back({{"checkpoint", event.checkpoint},
                    {"position", or_null(event.costs.step_position)},
                    {"allocated_bytes", event.saved.device_allocated},
                    {"device_bytes", event.saved.device_stored},
                    {"predicted_device_bytes", or_null(event.costs.predicted_bytes)},
                    {"shared_bytes", event.saved.device_shared},
                    {"regenerable_bytes", event.saved.device_regenerable},
                    {"tier", name_of(event.tier)},
                    {"reason", event.text.empty() ? Document() : Document(event.text)},
                    {"host_bytes", event.saved.host_stored},
                    {"stall_seconds", stall_of(event)},
                    {"predicted_stall_seconds", or_null(event.costs.predicted_stall_seconds)},
                    {"save_seconds", event.costs.save_seconds}});
  }
  return rows;
}

Document recoveries_of(const JobProfile& job) {
  Document rows = Document::array();
  for (const JobEvent& event : job.events) {
    if (event.kind != EventKind::kRecovery) continue;
    rows.push_back({{"rung", name_of(event.rung)},
                    {"rank", or_null(event.rank)},
                    {"cause", event.text},
                    {"checkpoint", event.checkpoint},
                    {"lost_launches", event.lost_launches}});
  }
  return rows;
}

double error_of(double predicted, double measured) {
  return predicted == measured
             ? 0
             : std::abs(predicted - measured) / (measured > 0 ? measured : predicted);
}

Document model_of(const JobProfile& job) {
  std::vector<double> bytes;
  std::vector<double> stalls;
  for (const JobEvent& event : job.events) {
    const CheckpointCosts& costs = event.costs;
    if (costs.predicted_bytes)
      bytes.push_back(error_of(*costs.predicted_bytes, event.saved.device_stored));
    if (costs.predicted_stall_seconds)
      stalls.push_back(error_of(*costs.predicted_stall_seconds, stall_of(event)));
  }
  Document positions = Document::array();
  for (const profile::Cost& cost : job.model.along_step()) {
    positions.push_back(
        {{"position", cost.position},
         {"kernel", job.name(job.model.leading().positions[cost.position].kernel)},
         {"allocated_bytes", cost.allocated_bytes},
         {"regenerable_bytes", cost.regenerable_bytes},
         {"device_bytes", cost.device_bytes},
         {"host_bytes", cost.stall_seconds ? Document(cost.host_bytes) : Document()},
         {"stall_seconds", or_null(cost.stall_seconds)},
         {"save_seconds", or_null(cost.save_seconds)},
         {"restore_seconds", or_null(cost.restore_seconds)}});
  }
  return {{"median_bytes_error", or_null(profile::median(bytes))},
          {"median_stall_error", or_null(profile::median(stalls))},
          {"restore_basis", job.model.has_measured_restore() ? "measured" : "estimate"},
          {"positions", positions}};
}

}  // namespace

void add_job(const JobProfile& job, Document& document) {
  document["job"] = {{"command", job.job.command},
                     {"ranks", job.job.ranks},
                     {"device", job.job.device},
                     {"state", job.state}};
  document["goodput"] = goodput_of(job.goodput);
  document["phases"] = phases_of(job);
  document["checkpoints"] = checkpoints_of(job);
  document["recoveries"] = recoveries_of(job);
  document["last_decision"] = Document::parse(job.last_decision);
  document["cost_model"] = model_of(job);
}

}  // namespace reprise::cli
