// What the device's time is made of: kernels, communication, both at once, and gaps.
#include <algorithm>

#include "analysis/profile/profile.h"

namespace reprise::profile {
namespace {

using msg::Span;
using msg::SpanKind;

Intervals covered_by(const RankTrace& rank, std::initializer_list<SpanKind> kinds) {
  std::vector<Interval> times;
  for (const Span& span : rank.spans) {
    if (std::ranges::find(kinds, span.kind) != kinds.end()) times.push_back(time_of(span));
  }
  return Intervals(std::move(times));
}

// The innermost span of the host that holds that time, going by the last to begin before it.
std::optional<uint64_t> host_at(const RankTrace& rank, int64_t time) {
  const std::vector<Span>& spans = rank.spans;
  auto latest = std::ranges::upper_bound(spans, time, {}, &Span::begin);
  while (latest != spans.begin() && is_on_device(latest[-1].kind)) --latest;
  if (latest == spans.begin()) return std::nullopt;
  for (auto at = static_cast<uint32_t>(latest - 1 - spans.begin()); at != kNoSpan;
       at = rank.parents[at]) {
    if (spans[at].end >= time) return spans[at].name;
  }
  return std::nullopt;
}

bool is_in_one(const Intervals& windows, Interval time) {
  const auto window = std::ranges::lower_bound(windows.parts(), time.end, {}, &Interval::end);
  return window != windows.parts().end() && window->begin <= time.begin;
}

}  // namespace

void add_device_time(const RankTrace& rank, const Intervals& disturbed, RankTotal& total,
                     std::map<std::pair<uint64_t, uint64_t>, Gap>& gaps) {
  const auto calm = [&](std::initializer_list<SpanKind> kinds) {
    return covered_by(rank, kinds).without(disturbed);
  };
  const Intervals kernels = calm({SpanKind::kKernel});
  const Intervals communication = calm({SpanKind::kTransfer, SpanKind::kMessage});
  total.levels[1] = calm({SpanKind::kRange}).length();
  total.levels[2] =
      calm({SpanKind::kLaunch, SpanKind::kCall, SpanKind::kWait, SpanKind::kMessage}).length();
  total.levels[3] = kernels.length();
  total.communication = communication.length();
  total.overlapped = total.communication - communication.without(kernels).length();

  const Span* last = nullptr;  // To end.
  for (const Span& span : rank.spans) {
    if (!is_on_device(span.kind)) continue;
    const Interval time{last != nullptr ? last->end : span.begin, span.begin};
    if (time.begin < time.end && is_in_one(rank.recorded, time) && !disturbed.overlaps(time)) {
      const int64_t length = time.end - time.begin;
      Gap& gap = gaps.try_emplace({last->name, span.name}, last->name, span.name).first->second;
      ++gap.count;
      gap.time += length;
      total.idle += length;
      if (length > gap.longest) {
        gap.longest = length;
        gap.host = host_at(rank, time.begin + length / 2);
      }
    }
    if (last == nullptr || span.end > last->end) last = &span;
  }
}

}  // namespace reprise::profile
