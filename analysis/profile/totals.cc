// Time by kernel, range, call and collective.
#include "analysis/profile/profile.h"

namespace reprise::profile {
namespace {

using msg::Span;
using msg::SpanKind;

Total* total_for(const Span& span, Profile& profile) {
  switch (span.kind) {
    case SpanKind::kRange:
      return &profile.ranges[span.name];
    case SpanKind::kCall:
    case SpanKind::kWait:
      return &profile.calls[span.name];
    case SpanKind::kMessage:
      return &(span.number != 0 ? profile.collectives : profile.calls)[span.name];
    case SpanKind::kTransfer:
      return &profile.collectives[span.name];
    case SpanKind::kCopy:
      return &profile.copies[span.name];
    case SpanKind::kKernel:
      return &profile.kernels[span.name].runs;
    default:
      return nullptr;
  }
}

void add(KernelTotal::Rate& rate, double amount, int64_t time) {
  if (!(amount >= 0)) return;
  ++rate.runs;
  rate.time += time;
  rate.amount += amount;
}

}  // namespace

void add_totals(const RankTrace& rank, const Intervals& disturbed, Profile& profile) {
  const std::vector<Span>& spans = rank.spans;
  std::vector<int64_t> nested(spans.size());
  std::vector<int64_t> issued(spans.size());
  for (size_t index = 0; index < spans.size(); ++index) {
    const uint32_t parent = rank.parents[index];
    if (parent == kNoSpan) continue;
    (is_on_device(spans[index].kind) ? issued : nested)[parent] +=
        spans[index].end - spans[index].begin;
  }
  // Backwards, so that each span comes before its parent.
  for (size_t index = spans.size(); index-- > 0;) {
    const Span& span = spans[index];
    const uint32_t parent = rank.parents[index];
    if (parent != kNoSpan && !is_on_device(span.kind)) issued[parent] += issued[index];
    if (span.kind == SpanKind::kLaunch)
      ++profile.kernels[span.name].verdicts[std::min<size_t>(span.verdict, 2)];
    Total* total = total_for(span, profile);
    if (total == nullptr) continue;
    ++total->count;
    if (span.clipped || disturbed.overlaps(time_of(span))) continue;
    const int64_t time = span.end - span.begin;
    ++total->timed;
    total->time += time;
    total->own_time += std::max<int64_t>(time - nested[index], 0);
    total->device_time += issued[index];
    total->bytes += static_cast<double>(std::max<int64_t>(span.bytes, 0));
    // The counts of a graph's launch are not those of a kernel in it.
    if (span.kind == SpanKind::kKernel && parent != kNoSpan && spans[parent].name == span.name) {
      add(profile.kernels[span.name].bytes, static_cast<double>(spans[parent].bytes), time);
      add(profile.kernels[span.name].operations, spans[parent].operations, time);
    }
  }
}

}  // namespace reprise::profile
