#include "analysis/profile/trace.h"

#include <algorithm>

#include "analysis/profile/steps.h"

namespace reprise::profile {
namespace {

using msg::Span;
using msg::SpanKind;

constexpr int64_t kLatest = int64_t{1} << 62;

bool is_sane(const Span& span) {
  return span.kind <= SpanKind::kTransfer && span.begin > 0 && span.begin <= span.end &&
         span.end < kLatest;
}

void nest(RankTrace& rank) {
  const std::vector<Span>& spans = rank.spans;
  rank.parents.assign(spans.size(), kNoSpan);
  std::unordered_map<uint16_t, std::vector<uint32_t>> open;
  std::vector<std::pair<uint64_t, uint32_t>> issuers;
  for (uint32_t index = 0; index < spans.size(); ++index) {
    const Span& span = spans[index];
    if (is_on_device(span.kind)) continue;
    std::vector<uint32_t>& stack = open[span.track];
    while (!stack.empty() && spans[stack.back()].end < span.end) stack.pop_back();
    if (!stack.empty()) rank.parents[index] = stack.back();
    stack.push_back(index);
    if (span.correlation != 0) issuers.emplace_back(span.correlation, index);
  }
  std::ranges::stable_sort(issuers);
  for (uint32_t index = 0; index < spans.size(); ++index) {
    if (!is_on_device(spans[index].kind)) continue;
    const uint64_t correlation = spans[index].correlation;
    const auto issuer = std::ranges::lower_bound(issuers, std::pair(correlation, 0U));
    if (issuer != issuers.end() && issuer->first == correlation)
      rank.parents[index] = issuer->second;
  }
}

void divide_into_steps(RankTrace& rank, std::span<const msg::StepPosition> known) {
  std::vector<uint32_t> launches;
  std::vector<LaunchKey> keys;
  std::vector<int64_t> work_ends(rank.spans.size());
  for (uint32_t index = 0; index < rank.spans.size(); ++index) {
    const Span& span = rank.spans[index];
    if (span.kind == SpanKind::kKernel && rank.parents[index] != kNoSpan)
      work_ends[rank.parents[index]] = span.end;
    if (span.kind != SpanKind::kLaunch) continue;
    keys.push_back(LaunchKey::of(span, keys.empty() ? nullptr : &rank.spans[launches.back()]));
    launches.push_back(index);
  }
  const Steps steps = find_steps(keys, known);
  for (size_t number = 0; number < steps.starts.size(); ++number) {
    const size_t start = steps.starts[number];
    const size_t next = start + steps.length;
    const bool timed =
        number + 1 < steps.starts.size() && steps.starts[number + 1] == next && keys[next].follows;
    const uint32_t last = launches[next - 1];
    const int64_t end =
        timed ? rank.spans[launches[next]].begin : std::max(rank.spans[last].end, work_ends[last]);
    rank.steps.push_back({{rank.spans[launches[start]].begin, end}, launches[start], timed});
  }
  for (size_t position = 0; position < steps.length; ++position)
    rank.step_kernels.push_back(keys[steps.starts.front() + position].kernel);
}

}  // namespace

std::string Trace::name(uint64_t id) const {
  const auto found = names.find(id);
  return found == names.end() || found->second.empty() ? "(no name)" : found->second;
}

TraceBuilder::TraceBuilder(uint32_t ranks) : windows_(ranks) { trace_.ranks.resize(ranks); }

void TraceBuilder::add(uint32_t rank, const msg::TraceBlock& block) {
  if (block.clock_offset <= -kLatest || block.clock_offset >= kLatest) return;
  RankTrace& own = trace_.ranks.at(rank);
  own.clock_offset = block.clock_offset;
  own.clock_error = block.clock_error;
  own.dropped += block.dropped;
  own.cupti |= block.cupti;
  for (const msg::Name& name : block.names) trace_.names.try_emplace(name.id, text_of(name.text));
  // Each agent counts correlations from 1, and a rollback repeats collectives.
  const uint64_t epoch = block.epoch << 44;
  Interval time{kLatest, 0};
  for (Span span : block.spans) {
    if (!is_sane(span)) continue;
    span.begin += block.clock_offset;
    span.end += block.clock_offset;
    if (!is_sane(span)) continue;
    if (span.correlation != 0) span.correlation ^= epoch;
    if (span.number != 0 && span.kind != SpanKind::kLaunch) span.number ^= epoch;
    if (span.kind != SpanKind::kPhase)
      time = {std::min(time.begin, span.begin), std::max(time.end, span.end)};
    own.spans.push_back(span);
  }
  Interval& window = windows_[rank].try_emplace(block.window, time).first->second;
  window = {std::min(window.begin, time.begin), std::max(window.end, time.end)};
}

Trace TraceBuilder::finish(const msg::StepShapes& known) && {
  for (size_t index = 0; index < trace_.ranks.size(); ++index) {
    RankTrace& rank = trace_.ranks[index];
    std::ranges::sort(rank.spans, [](const Span& a, const Span& b) {
      return std::tuple(a.begin, b.end, a.kind) < std::tuple(b.begin, a.end, b.kind);
    });
    std::vector<Interval> windows;
    for (const auto& [began, time] : windows_[index]) windows.push_back(time);
    rank.recorded = Intervals(std::move(windows));
    nest(rank);
    divide_into_steps(rank, index < known.ranks.size() ? known.ranks[index].positions
                                                       : std::span<const msg::StepPosition>());
  }
  return std::move(trace_);
}

}  // namespace reprise::profile
