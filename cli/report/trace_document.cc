// The part of a report that comes from spans.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/profile/statistics.h"
#include "cli/report/document.h"
#include "common/base/clock.h"

namespace reprise::cli {
namespace {

using profile::RankTotal;
using profile::Total;

constexpr size_t kMostGaps = 50;

// Those that overlapped a checkpoint are taken to have lasted as long as the others.
double scaled_seconds(const Total& total, int64_t time) {
  return total.timed == 0 ? 0 : seconds_of(time) * total.count / total.timed;
}

Document by_time(std::vector<Document> rows) {
  std::vector<std::pair<double, Document*>> order;
  order.reserve(rows.size());
  for (Document& row : rows) order.emplace_back(-row["seconds"].get<double>(), &row);
  std::ranges::sort(order);
  Document sorted = Document::array();
  for (const auto& [seconds, row] : order) sorted.push_back(std::move(*row));
  return sorted;
}

template <typename More>
Document table(const JobProfile& job, const std::map<uint64_t, Total>& totals, More more) {
  std::vector<Document> rows;
  for (const auto& [name, total] : totals) {
    more(total,
         rows.emplace_back(Document{{"name", job.name(name, false)},
                                    {"count", total.count},
                                    {"seconds", scaled_seconds(total, total.time)},
                                    {"mean_seconds", ratio(seconds_of(total.time), total.timed)}}));
  }
  return by_time(std::move(rows));
}

Document kernel_row(const JobProfile& job, uint64_t name, const profile::KernelTotal& kernel) {
  const auto& [verdicts, runs, bytes, operations] = kernel;
  const auto place = job.ceilings ? place_of(kernel, *job.ceilings) : std::nullopt;
  return {
      {"name", job.name(name)},
      {"mangled", job.name(name, false)},
      {"launches", std::max(verdicts[0] + verdicts[1] + verdicts[2], runs.count)},
      {"seconds", scaled_seconds(runs, runs.time)},
      {"mean_seconds", ratio(seconds_of(runs.time), runs.timed)},
      {"verdicts",
       {{"idempotent", verdicts[0]}, {"not_idempotent", verdicts[1]}, {"unknown", verdicts[2]}}},
      {"bytes", ratio(bytes.amount, bytes.runs)},
      {"bytes_basis", bytes.runs != 0 ? "at most" : "unknown"},
      {"operations", ratio(operations.amount, operations.runs)},
      {"operations_basis", operations.runs != 0 ? "estimate" : "unknown"},
      {"bytes_per_second", ratio(bytes.amount, seconds_of(bytes.time))},
      {"operations_per_second", ratio(operations.amount, seconds_of(operations.time))},
      {"operations_per_byte", place ? Document(place->operations_per_byte) : Document()},
      {"bound", place ? Document(place->bound_by_memory ? "memory" : "compute") : Document()},
      {"share_of_ceiling", place ? Document(place->share) : Document()}};
}

void add_tables(const JobProfile& job, Document& document) {
  std::vector<Document> kernels;
  kernels.reserve(job.totals.kernels.size());
  for (const auto& [name, kernel] : job.totals.kernels)
    kernels.push_back(kernel_row(job, name, kernel));
  document["kernels"] = by_time(std::move(kernels));
  const auto with_bytes = [](const Total& total, Document& row) {
    row["bytes"] = ratio(total.bytes, total.timed);
  };
  document["collectives"] =
      table(job, job.totals.collectives, [&](const Total& total, Document& row) {
        with_bytes(total, row);
        row["wait_seconds"] =
            ratio(scaled_seconds(total, total.time) * total.wait_time, total.matched_time);
      });
  document["ranges"] = table(job, job.totals.ranges, [](const Total& total, Document& row) {
    row["own_seconds"] = scaled_seconds(total, total.own_time);
    row["device_seconds"] = scaled_seconds(total, total.device_time);
  });
  document["calls"] = table(job, job.totals.calls, [](const Total& total, Document& row) {
    row["device_seconds"] = scaled_seconds(total, total.device_time);
  });
  document["copies"] = table(job, job.totals.copies, with_bytes);
}

double total_seconds(const JobProfile& job, auto field) {
  int64_t total = 0;
  for (const RankTotal& rank : job.totals.ranks) total += std::invoke(field, rank);
  return seconds_of(total);
}

Document steps_of(const JobProfile& job) {
  const profile::RankTrace& leader = *std::ranges::max_element(
      job.trace.ranks, {}, [](const profile::RankTrace& it) { return it.step_kernels.size(); });
  if (leader.steps.empty()) return {};
  std::vector<double> medians;
  for (const RankTotal& rank : job.totals.ranks) {
    if (rank.median_step) medians.push_back(*rank.median_step / 1e9);
  }
  return {{"count", leader.steps.size()},
          {"launches", leader.step_kernels.size()},
          {"median_seconds", or_null(profile::median(medians))}};
}

Document idle_of(const JobProfile& job) {
  Document gaps = Document::array();
  for (const profile::Gap& gap : job.totals.gaps) {
    if (gaps.size() == kMostGaps) break;
    const auto named = [&](uint64_t id) { return job.name(id, job.totals.kernels.contains(id)); };
    gaps.push_back({{"after", named(gap.after)},
                    {"before", named(gap.before)},
                    {"host", gap.host ? Document(named(*gap.host)) : Document()},
                    {"count", gap.count},
                    {"seconds", seconds_of(gap.time)},
                    {"mean_seconds", seconds_of(gap.time) / gap.count}});
  }
  const double idle = total_seconds(job, &RankTotal::idle);
  return {{"seconds", idle},
          {"share", ratio(idle, total_seconds(job, &RankTotal::recorded))},
          {"gaps", gaps}};
}

Document ranks_of(const JobProfile& job) {
  Document rows = Document::array();
  for (const RankTotal& total : job.totals.ranks) {
    const profile::RankTrace& trace = job.trace.ranks[rows.size()];
    const bool has_clock = !trace.spans.empty() && trace.clock_error != INT64_MAX;
    rows.push_back({{"rank", rows.size()},
                    {"recorded_seconds", seconds_of(total.recorded)},
                    {"kernel_seconds", seconds_of(total.levels[3])},
                    {"communication_seconds", seconds_of(total.communication)},
                    {"idle_seconds", seconds_of(total.idle)},
                    {"waited_seconds", seconds_of(total.waited)},
                    {"delayed_others_seconds", seconds_of(total.delayed)},
                    {"clock_offset_seconds", seconds_of(trace.clock_offset)},
                    {"clock_error_seconds",
                     has_clock ? Document(seconds_of(trace.clock_error)) : Document()}});
  }
  return rows;
}

void add_warnings(const JobProfile& job, uint64_t spans, uint64_t dropped, Document& warnings) {
  if (spans == 0) warnings.push_back("no spans have been recorded");
  if (dropped != 0)
    warnings.push_back(fmt::format("{} spans were dropped, for want of room", dropped));
  if (job.damaged_bytes != 0) {
    warnings.push_back(
        fmt::format("{} bytes of the trace are damaged or of a newer format, and are left out",
                    job.damaged_bytes));
  }
  if (!job.ceilings && !job.totals.kernels.empty())
    warnings.push_back("the device's ceilings were not measured, so there is no roofline");
}

}  // namespace

void add_trace(const JobProfile& job, Document& document) {
  uint64_t spans = 0;
  uint64_t dropped = 0;
  bool cupti = false;
  for (const profile::RankTrace& rank : job.trace.ranks) {
    spans += rank.spans.size();
    dropped += rank.dropped;
    cupti |= rank.cupti;
  }
  const double recorded = total_seconds(job, &RankTotal::recorded);
  document["trace"] = {{"sampled", true},
                       {"spans", spans},
                       {"recorded_seconds", recorded},
                       {"cost_seconds", static_cast<double>(job.cost_nanoseconds) / 1e9},
                       {"kernel_times", cupti ? "cupti" : "events"}};
  document["steps"] = steps_of(job);
  document["levels"] = Document::array();
  for (const char* name : {"job", "ranges", "calls", "kernels"}) {
    const size_t level = document["levels"].size();
    const double seconds =
        total_seconds(job, [&](const RankTotal& it) { return it.levels[level]; });
    document["levels"].push_back(
        {{"name", name}, {"seconds", seconds}, {"share", ratio(seconds, recorded)}});
  }
  add_tables(job, document);
  document["idle"] = idle_of(job);
  const double communication = total_seconds(job, &RankTotal::communication);
  const double overlapped = total_seconds(job, &RankTotal::overlapped);
  document["overlap"] = {{"communication_seconds", communication},
                         {"overlapped_seconds", overlapped},
                         {"share", ratio(overlapped, communication)}};
  document["ranks"] = ranks_of(job);
  document["straggler"] = or_null(job.totals.straggler);
  document["ceilings"] = nullptr;
  if (job.ceilings) {
    document["ceilings"] = {{"bytes_per_second", job.ceilings->bytes_per_second},
                            {"operations_per_second", job.ceilings->operations_per_second}};
  }
  document["warnings"] = Document::array();
  add_warnings(job, spans, dropped, document["warnings"]);
}

}  // namespace reprise::cli
