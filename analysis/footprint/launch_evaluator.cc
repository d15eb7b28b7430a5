#include "analysis/footprint/launch_evaluator.h"

namespace reprise {

std::string_view name_of(Verdict verdict) {
  if (verdict == Verdict::kUnknown) return "unknown";
  return verdict == Verdict::kIdempotent ? "idempotent" : "not_idempotent";
}

std::string Judgement::reason() const {
  std::string text;
  for (const std::string_view part : reason_parts) text += part;
  return text;
}

struct LaunchEvaluator::State {
  KernelSummary summary;
  Judgement judgement;
};

LaunchEvaluator::LaunchEvaluator(KernelSummary summary)
    : state_(std::make_unique<State>(State{std::move(summary)})) {}
LaunchEvaluator::LaunchEvaluator(LaunchEvaluator&&) noexcept = default;
LaunchEvaluator& LaunchEvaluator::operator=(LaunchEvaluator&&) noexcept = default;
LaunchEvaluator::~LaunchEvaluator() = default;

const Judgement& LaunchEvaluator::judge(const LaunchShape&, ByteView, const AllocationMap&) {
  state_->judgement.reason_parts = {state_->summary.unknown_reason};
  return state_->judgement;
}

}  // namespace reprise
