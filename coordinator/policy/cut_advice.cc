#include "coordinator/policy/cut_advice.h"

#include <algorithm>
#include <numeric>

#include "coordinator/policy/measured_costs.h"

namespace reprise::policy {
namespace {

using namespace std::chrono_literals;
using coordinator::CutAdvice;
using coordinator::CutRequest;
using Seconds = std::chrono::duration<double>;

// A cut is moved if that can save this much of its bytes.
constexpr double kLeastSaving = 0.1;
// A rank that is there waits for the others a step and a half, and this.
constexpr auto kWaitSlack = 250ms;
constexpr size_t kMostKernelsNamed = 4096;
// Until the job has shown its own.
constexpr double kUsualSaveSecondsPerByte = 2e-9;
constexpr double kUsualOperationSeconds = 1e-3;

// A recipe saves its bytes now, and costs its replay only if this checkpoint is ever restored.
double break_even_bytes(const CutRequest& request, const msg::StepShape& step,
                        double seconds_per_byte, double failure_rate) {
  const double operation_seconds =
      step.positions.empty() ? kUsualOperationSeconds
                             : static_cast<double>(step.nanoseconds) / 1e9 / step.positions.size();
  const double chance = std::min(1.0, Seconds(request.since_last).count() * failure_rate);
  return chance * operation_seconds / seconds_per_byte;
}

// The cut may be up to a step late, which must not be long beside the period that the user gave.
bool has_time_to_aim(const msg::Plan& plan, const msg::StepShape& step) {
  const uint64_t every_launches = plan.agents.rank.every_launches;
  return can_aim_in(step) && (every_launches == 0 || step.positions.size() <= every_launches) &&
         (plan.every_nanoseconds == 0 || step.nanoseconds <= plan.every_nanoseconds);
}

// The fewest that tell the position from the others. Counting launches would not do, since a
// program makes an extra one now and then.
std::vector<uint64_t> kernels_before(std::span<const msg::StepPosition> step, size_t position) {
  std::vector<size_t> alike(step.size());
  std::iota(alike.begin(), alike.end(), 0);
  std::vector<uint64_t> kernels;
  do {
    const size_t back = step.size() - 1 - kernels.size();
    kernels.push_back(step[(position + back) % step.size()].kernel);
    std::erase_if(alike, [&](size_t other) {
      return step[(other + back) % step.size()].kernel != kernels.back();
    });
  } while (alike.size() > 1 && kernels.size() < std::min(step.size(), kMostKernelsNamed));
  std::ranges::reverse(kernels);
  return kernels;
}

void aim(const msg::Plan& plan, const profile::CostModel& model, double seconds_per_byte,
         std::optional<uint64_t> position, CutAdvice& advice) {
  const bool stores_all = advice.stores_all || plan.agents.rank.save == msg::SaveMode::kDriver;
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
  for (const msg::StepShape& shape : model.shapes().ranks) {
    if (!has_time_to_aim(plan, shape)) return;
    const auto cheapest = position
                              ? shape.positions.begin() + model.position_in(shape, *position)
                              : std::ranges::min_element(shape.positions, {}, [&](const auto& at) {
                                  return std::pair(bytes(at), at.recipe_operations);
                                });
    aims.push_back({kernels_before(shape.positions, cheapest - shape.positions.begin()),
                    cheapest->before_call && saving(*cheapest) != 0});
    least += bytes(*cheapest);
    most += bytes(std::ranges::max(shape.positions, {}, bytes));
    step = std::max(step, std::chrono::nanoseconds(shape.nanoseconds));
  }
  if (least >= (1 - kLeastSaving) * most) return;
  advice.aims = std::move(aims);
  advice.patience =
      std::chrono::round<Clock::duration>(Seconds(aim_patience_seconds(Seconds(step).count())));
  advice.longest_wait = 3 * step / 2 + kWaitSlack;
  advice.aims_in_a_hurry = Seconds((most - least) * seconds_per_byte) > advice.patience;
}

}  // namespace

CutAdvice advise(const CutRequest& request, const msg::Plan& plan, const profile::CostModel& model,
                 double failure_rate, const std::optional<Choice>& choice) {
  CutAdvice advice;
  for (const msg::StepShape& shape : model.shapes().ranks)
    advice.step_launches.push_back(shape.positions.size());
  advice.stores_all = request.in_job == 0 || request.cut % kCutsPerAnchor == 0;
  const bool anchors =
      advice.stores_all || request.anchor == 0 || request.cut - request.anchor > kCutsPerAnchor;
  if (!anchors && choice) {
    advice.tier = tier_of(choice->level);
  } else if (!anchors && request.cut - request.in_job < kCutsPerJobTier) {
    advice.tier = plan.tier;
  }
  const double seconds_per_byte =
      model.save_seconds_per_byte({.tier = advice.tier}).value_or(kUsualSaveSecondsPerByte);
  if (!anchors && plan.recipes != msg::RecipeUse::kNever) {
    advice.recipe_bytes_per_operation =
        plan.recipes == msg::RecipeUse::kAlways
            ? 0
            : break_even_bytes(request, model.leading(), seconds_per_byte, failure_rate);
  }
  if (!plan.cuts_anywhere && (!choice || choice->aims))
    aim(plan, model, seconds_per_byte, choice ? choice->position : std::nullopt, advice);
  return advice;
}

}  // namespace reprise::policy
