#include "analysis/profile/cost_model.h"

#include <algorithm>
#include <cmath>

#include "analysis/profile/statistics.h"

namespace reprise::profile {
namespace {

constexpr size_t kMostMeasured = 7;
// A tier that is seldom used is measured by a few older checkpoints, and in the end forgotten.
constexpr size_t kLeastOfATier = 3;
constexpr size_t kMostRemembered = 100;

double as_number(uint64_t bytes) { return static_cast<double>(bytes); }

uint64_t position_beside(const msg::StepShape& shape, const msg::StepShape& leader,
                         uint64_t position) {
  if (shape.positions.size() == leader.positions.size())
    return CostModel::position_after(shape, leader.first_launch + position);
  return position * shape.positions.size() / leader.positions.size();
}

void add(Cost& cost, const msg::StepPosition& position, Way way) {
  const uint64_t regenerable =
      way.recipes ? std::min(position.regenerable_bytes, position.written_bytes) : 0;
  cost.allocated_bytes += position.allocated_bytes;
  cost.written_bytes +=
      (way.stores_all ? position.allocated_bytes : position.written_bytes) - regenerable;
  cost.regenerable_bytes += regenerable;
}

// Medians, of ratios where there is a denominator.
class Samples {
 public:
  void add(double value, double per = 1) {
    if (per > 0) values_.push_back(value / per);
  }
  [[nodiscard]] double typical(double otherwise = 0) const {
    return median(values_).value_or(otherwise);
  }

 private:
  std::vector<double> values_;
};

}  // namespace

struct CostModel::Rates {
  double stored_per_written;
  double host_image_bytes;
  double host_stored_bytes;
  double fixed_seconds;
  double resume_seconds;  // Of those.
  double hash_seconds_per_byte;
  double wait_seconds_per_byte;
  double save_seconds_per_byte;
  double step_seconds;
};

CostModel::CostModel(uint32_t ranks, bool driver_saves, msg::StepShapes shapes,
                     std::span<const JobEvent> events)
    : driver_saves_(driver_saves), shapes_(std::move(shapes)) {
  shapes_.ranks.resize(ranks);
  for (const JobEvent& event : events) note(event);
}

void CostModel::note(const JobEvent& event) {
  if (event.kind == EventKind::kStarted) started_unix_seconds_ = event.unix_seconds;
  if (event.kind == EventKind::kCommitted) {
    measured_.push_back({event, measured_.empty()});
    if (measured_.size() > kMostRemembered) measured_.pop_front();
  }
  if (event.kind != EventKind::kRecovery || event.rung == RecoveryRung::kReexecute) return;
  for (const auto& [restored, first] : measured_) {
    const uint64_t bytes = restored.saved.device_allocated + restored.saved.host_image;
    if (restored.checkpoint == event.checkpoint && bytes != 0)
      restore_seconds_per_byte_ = (event.unix_seconds - started_unix_seconds_) / as_number(bytes);
  }
}

void CostModel::note(uint32_t rank, msg::StepShape shape) {
  if (rank < shapes_.ranks.size()) shapes_.ranks[rank] = std::move(shape);
}

const msg::StepShape& CostModel::leading() const {
  return *std::ranges::max_element(shapes_.ranks, {},
                                   [](const msg::StepShape& it) { return it.positions.size(); });
}

uint64_t CostModel::position_after(const msg::StepShape& shape, uint64_t launches) {
  const uint64_t length = shape.positions.size();
  return (launches % length + length - shape.first_launch % length) % length;
}

uint64_t CostModel::position_in(const msg::StepShape& shape, uint64_t leading_position) const {
  return position_beside(shape, leading(), leading_position % leading().positions.size());
}

bool CostModel::has_measured(msg::Tier tier) const {
  return std::ranges::any_of(measured_, [&](const Measured& it) { return it.event.tier == tier; });
}

void CostModel::add_tier_rates(msg::Tier tier, Rates& rates) const {
  Samples wait;
  Samples save;
  const bool any_tier = !has_measured(tier);
  size_t taken = 0;
  for (size_t age = 0; age < measured_.size(); ++age) {
    const auto& [event, first] = measured_[measured_.size() - 1 - age];
    if ((first && taken != 0) || (age >= kMostMeasured && taken >= kLeastOfATier)) break;
    if (event.tier != tier && !any_tier) continue;
    ++taken;
    const msg::SavedBytes& saved = event.saved;
    if (!event.costs.stopped) wait.add(event.costs.wait_seconds, as_number(saved.device_stored));
    save.add(event.costs.save_seconds, as_number(saved.device_stored + saved.host_stored));
  }
  rates.wait_seconds_per_byte = wait.typical();
  rates.save_seconds_per_byte = save.typical();
}

CostModel::Rates CostModel::rates(Way way) const {
  Samples stored;
  Samples stored_alike;
  Samples image;
  Samples host;
  Samples fixed;
  Samples resume;
  Samples hash;
  for (size_t age = 0; age < std::min(measured_.size(), kMostMeasured); ++age) {
    const auto& [event, first] = measured_[measured_.size() - 1 - age];
    // The first stores everything, and warms caches. It serves only until there is another.
    if (first && measured_.size() > 1) continue;
    const msg::SavedBytes& saved = event.saved;
    const CheckpointCosts& costs = event.costs;
    const double written = first ? 0 : as_number(costs.written_bytes.value_or(0));
    stored.add(as_number(saved.device_stored), written);
    if (costs.recipes_allowed == way.recipes)
      stored_alike.add(as_number(saved.device_stored), written);
    image.add(as_number(saved.host_image));
    host.add(as_number(saved.host_stored));
    const double held_for_save = costs.stopped ? costs.save_seconds : 0;
    fixed.add(std::max(0.0, event.stall_seconds - costs.hash_seconds - held_for_save));
    hash.add(costs.hash_seconds, as_number(saved.device_allocated));
    resume.add(costs.resume_seconds);
  }
  // A job's first checkpoint shows what its ranks share.
  double unshared = 1;
  if (!measured_.empty() && measured_.back().event.saved.device_shared != 0) {
    const msg::SavedBytes& saved = measured_.back().event.saved;
    unshared =
        as_number(saved.device_stored) / as_number(saved.device_stored + saved.device_shared);
  }
  Rates rates{.stored_per_written = stored_alike.typical(stored.typical(unshared)),
              .host_image_bytes = image.typical(),
              .host_stored_bytes = host.typical(),
              .fixed_seconds = fixed.typical(),
              .resume_seconds = resume.typical(),
              .hash_seconds_per_byte = hash.typical(),
              .step_seconds = as_number(leading().nanoseconds) / 1e9};
  add_tier_rates(way.tier, rates);
  return rates;
}

std::optional<double> CostModel::save_seconds_per_byte(Way way) const {
  const double seconds = rates(way).save_seconds_per_byte;
  return seconds > 0 ? std::optional(seconds) : std::nullopt;
}

Cost CostModel::price(Cost cost, const Rates& rates) const {
  const double hashed = driver_saves_ ? 0 : as_number(cost.allocated_bytes);
  const double stored =
      measured_.empty()
          ? hashed
          : std::min(hashed, as_number(cost.written_bytes) * rates.stored_per_written);
  cost.device_bytes = std::llround(stored);
  cost.host_bytes = std::llround(rates.host_stored_bytes);
  if (measured_.empty()) return cost;
  const double held = rates.fixed_seconds + hashed * rates.hash_seconds_per_byte;
  const double whole = hashed + rates.host_image_bytes;
  const double loaded = whole - as_number(cost.regenerable_bytes);
  const double replay = cost.regenerable_bytes != 0 ? rates.step_seconds : 0;  // At most, mostly.
  cost.wait_seconds = stored * rates.wait_seconds_per_byte;
  cost.stall_seconds = held + cost.wait_seconds;
  cost.save_seconds = (stored + rates.host_stored_bytes) * rates.save_seconds_per_byte;
  cost.commit_seconds =
      std::max(*cost.stall_seconds, held - rates.resume_seconds + *cost.save_seconds);
  cost.restore_seconds = restore_seconds_per_byte_
                             ? whole * *restore_seconds_per_byte_
                             : held + loaded * rates.save_seconds_per_byte + replay;
  return cost;
}

std::optional<Cost> CostModel::at(std::span<const uint64_t> launches, Way way) const {
  if (leading().positions.empty() || launches.size() != shapes_.ranks.size()) return std::nullopt;
  Cost cost;
  for (size_t rank = 0; rank < launches.size(); ++rank) {
    const msg::StepShape& shape = shapes_.ranks[rank];
    // One that launches has memory too, and has yet to say how much.
    if (shape.positions.empty() && launches[rank] != 0 && measured_.empty()) return std::nullopt;
    if (shape.positions.empty()) continue;
    const uint64_t position = position_after(shape, launches[rank]);
    if (&shape == &leading()) cost.position = position;
    add(cost, shape.positions[position], way);
  }
  return price(cost, rates(way));
}

std::vector<Cost> CostModel::along_step() const {
  if (measured_.empty()) return along_step({});
  return along_step({measured_.back().event.costs.recipes_allowed, measured_.back().event.tier});
}

std::vector<Cost> CostModel::along_step(Way way) const {
  const Rates known = rates(way);
  const msg::StepShape& leader = leading();
  const size_t length = leader.positions.size();
  std::vector<Cost> costs;
  for (size_t position = 0; position < length; ++position) {
    Cost cost{.position = position};
    for (const msg::StepShape& shape : shapes_.ranks) {
      if (!shape.positions.empty())
        add(cost, shape.positions[position_beside(shape, leader, position)], way);
    }
    costs.push_back(price(cost, known));
  }
  return costs;
}

std::optional<Cost> CostModel::like_last(Way way) const {
  if (measured_.empty()) return std::nullopt;
  const msg::SavedBytes& saved = measured_.back().event.saved;
  const uint64_t left_out = way.stores_all ? saved.device_unchanged + saved.device_regenerable : 0;
  Rates known = rates(way);
  known.stored_per_written = 1;
  if (way.stores_all) known.host_stored_bytes = known.host_image_bytes;
  uint64_t allocated = 0;
  for (const msg::StepShape& shape : shapes_.ranks) {
    if (shape.positions.empty()) continue;
    allocated +=
        std::ranges::max(shape.positions, {}, &msg::StepPosition::allocated_bytes).allocated_bytes;
  }
  const uint64_t grown = std::max(allocated, saved.device_allocated) - saved.device_allocated;
  return price({.allocated_bytes = saved.device_allocated + grown,
                .written_bytes = saved.device_stored + left_out + grown},
               known);
}

}  // namespace reprise::profile
