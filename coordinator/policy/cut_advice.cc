#include "coordinator/policy/cut_advice.h"

#include <algorithm>

namespace reprise::policy {
namespace {

using namespace std::chrono_literals;
using coordinator::CutAdvice;
using coordinator::CutRequest;

// A cut is moved if that can save this much of its bytes.
constexpr double kLeastSaving = 0.1;
constexpr auto kLongestStep = 10min;
// A rank may have just passed its point, and then has to wait a step for another that has not.
constexpr int kStepsOfPatience = 3;
constexpr auto kSlack = 1s;
// Until the job has shown its own.
constexpr double kUsualSaveSecondsPerByte = 2e-9;
constexpr double kUsualOperationSeconds = 1e-3;

// A recipe saves its bytes now, and costs its replay only if this checkpoint is ever restored.
double break_even_bytes(const CutRequest& request, const msg::StepShape& step,
                        double seconds_per_byte, Seconds between_failures) {
  const double operation_seconds =
      step.positions.empty() ? kUsualOperationSeconds
                             : static_cast<double>(step.nanoseconds) / 1e9 / step.positions.size();
  const double chance = std::min(1.0, Seconds(request.since_last) / between_failures);
  return chance * operation_seconds / seconds_per_byte;
}

// The cut may be up to a step late, which must not be long beside the period that the user gave.
bool has_time_to_aim(const msg::Plan& plan, const msg::StepShape& step) {
  const uint64_t every_launches = plan.agents.rank.every_launches;
  return !step.positions.empty() && std::chrono::nanoseconds(step.nanoseconds) <= kLongestStep &&
         (every_launches == 0 || step.positions.size() <= every_launches) &&
         (plan.every_nanoseconds == 0 || step.nanoseconds <= plan.every_nanoseconds);
}

void aim(const CutRequest& request, const msg::Plan& plan, const msg::StepShapes& shapes,
         double seconds_per_byte, CutAdvice& advice) {
  const bool stores_all = request.in_job == 0 || plan.agents.rank.save == msg::SaveMode::kDriver;
  const std::optional<double> per_operation = advice.recipe_bytes_per_operation;
  const auto saving = [&](const msg::StepPosition& at) -> uint64_t {
    const bool pays =
        per_operation && at.regenerable_bytes >= *per_operation * at.recipe_operations;
    return pays ? std::min(at.regenerable_bytes, at.written_bytes) : 0;
  };
  const auto bytes = [&](const msg::StepPosition& at) {
    return stores_all ? at.allocated_bytes : at.written_bytes - saving(at);
  };
  std::vector<msg::Aim> aims;
  double least = 0;
  double most = 0;
  std::chrono::nanoseconds step{};
  for (const msg::StepShape& shape : shapes.ranks) {
    if (!has_time_to_aim(plan, shape)) return;
    const auto cheapest = std::ranges::min_element(shape.positions, {}, [&](const auto& at) {
      return std::pair(bytes(at), at.recipe_operations);
    });
    const uint64_t period = shape.positions.size();
    aims.push_back({period, (shape.first_launch + (cheapest - shape.positions.begin())) % period,
                    cheapest->before_call && saving(*cheapest) != 0});
    least += bytes(*cheapest);
    most += bytes(std::ranges::max(shape.positions, {}, bytes));
    step = std::max(step, std::chrono::nanoseconds(shape.nanoseconds));
  }
  if (least >= (1 - kLeastSaving) * most) return;
  advice.aims = std::move(aims);
  advice.patience = kStepsOfPatience * step + kSlack;
  advice.aims_in_a_hurry = Seconds((most - least) * seconds_per_byte) > advice.patience;
}

}  // namespace

CutAdvice advise(const CutRequest& request, const msg::Plan& plan, const profile::CostModel& model,
                 Seconds between_failures) {
  CutAdvice advice;
  for (const msg::StepShape& shape : model.shapes().ranks)
    advice.step_launches.push_back(shape.positions.size());
  const bool anchors = request.anchor == 0 || request.cut - request.anchor >= kCutsPerAnchor;
  if (plan.local && !anchors && request.cut - request.in_job < kCutsPerJobTier)
    advice.tier = plan.tier;
  const double seconds_per_byte =
      model.save_seconds_per_byte({.tier = advice.tier}).value_or(kUsualSaveSecondsPerByte);
  if (!anchors && plan.recipes != msg::RecipeUse::kNever) {
    advice.recipe_bytes_per_operation =
        plan.recipes == msg::RecipeUse::kAlways
            ? 0
            : break_even_bytes(request, model.leading(), seconds_per_byte, between_failures);
  }
  if (!plan.cuts_anywhere) aim(request, plan, model.shapes(), seconds_per_byte, advice);
  return advice;
}

}  // namespace reprise::policy
