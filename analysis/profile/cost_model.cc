#include "analysis/profile/cost_model.h"

#include <algorithm>
#include <cmath>

#include "analysis/profile/statistics.h"

namespace reprise::profile {
namespace {

constexpr size_t kMostMeasured = 7;

double as_number(uint64_t bytes) { return static_cast<double>(bytes); }

uint64_t position_at(const msg::StepShape& shape, uint64_t launches) {
  const uint64_t length = shape.positions.size();
  return (launches % length + length - shape.first_launch % length) % length;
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
    if (measured_.size() > kMostMeasured) measured_.pop_front();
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

CostModel::Rates CostModel::rates(Way way) const {
  Samples stored;
  Samples stored_alike;
  Samples save_alike;
  Samples image;
  Samples host;
  Samples fixed;
  Samples hash;
  Samples wait;
  Samples save;
  for (const auto& [event, first] : measured_) {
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
    if (!costs.stopped) wait.add(costs.wait_seconds, as_number(saved.device_stored));
    const double all_stored = as_number(saved.device_stored + saved.host_stored);
    save.add(costs.save_seconds, all_stored);
    if (event.tier == way.tier) save_alike.add(costs.save_seconds, all_stored);
  }
  // A job's first checkpoint shows what its ranks share.
  double unshared = 1;
  if (!measured_.empty() && measured_.back().event.saved.device_shared != 0) {
    const msg::SavedBytes& saved = measured_.back().event.saved;
    unshared =
        as_number(saved.device_stored) / as_number(saved.device_stored + saved.device_shared);
  }
  return {stored_alike.typical(stored.typical(unshared)),
          image.typical(),
          host.typical(),
          fixed.typical(),
          hash.typical(),
          wait.typical(),
          save_alike.typical(save.typical()),
          as_number(leading().nanoseconds) / 1e9};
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
  cost.stall_seconds = held + stored * rates.wait_seconds_per_byte;
  cost.save_seconds = (stored + rates.host_stored_bytes) * rates.save_seconds_per_byte;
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
    const uint64_t position = position_at(shape, launches[rank]);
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
      const size_t own = shape.positions.size();
      if (own == 0) continue;
      add(cost,
          shape.positions[own == length ? position_at(shape, leader.first_launch + position)
                                        : position * own / length],
          way);
    }
    costs.push_back(price(cost, known));
  }
  return costs;
}

std::optional<double> CostModel::usual_stall_seconds() const {
  if (measured_.empty()) return std::nullopt;
  const std::vector<Cost> costs = along_step();
  const JobEvent& last = measured_.back().event;
  if (last.costs.step_position.value_or(costs.size()) < costs.size())
    return costs[*last.costs.step_position].stall_seconds;
  return last.stall_seconds + last.costs.wait_seconds;
}

}  // namespace reprise::profile
