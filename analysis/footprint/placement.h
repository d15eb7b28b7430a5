// Puts a geometry at the addresses of a launch's pointers, which gives the footprint. Nothing is
// allocated after construction.
#pragma once

#include "analysis/footprint/launch_evaluator.h"
#include "analysis/footprint/surveyor.h"

namespace reprise {

class Placer {
 public:
  // Pointers such that a box written through the one overlaps a box read through the other.
  struct Overlap {
    uint32_t written;
    uint32_t read;
    bool operator==(const Overlap&) const = default;
  };

  // The summary must outlive it.
  Placer(const KernelSummary& summary, const Patches& patches);

  void bind(uint32_t pointer, DeviceRange where) { variables_[pointer] = {where, where}; }

  // `pointers` holds the value of each of the summary's. The verdict takes no account of
  // overlaps(). The footprint must have room for the most that a geometry can hold.
  void place(const Geometry& geometry, std::span<const uint64_t> pointers,
             const AllocationMap& allocations, Judgement& judgement);

  // After a placement that is bounded.
  [[nodiscard]] std::span<const Overlap> overlaps() const { return overlaps_; }
  void blame(const Conflict& conflict, Judgement& judgement) const;
  // After one that is not: what a survey would have to show, for each pointer.
  void set_goals(std::span<Surveyor::Goal> goals) const;

 private:
  using Entry = AllocationMap::Entry;

  [[nodiscard]] bool is_variable(uint32_t pointer) const { return is_variable_[pointer] != 0; }
  [[nodiscard]] bool is_unbound(uint32_t pointer) const {
    return is_variable(pointer) && variables_[pointer].allocation.size_bytes() == 0;
  }
  [[nodiscard]] const Entry* entry_at(DeviceAddress address) const;
  [[nodiscard]] const Entry* home_of(uint32_t pointer) const { return homes_[pointer]; }
  [[nodiscard]] bool may_be_an_end(uint32_t pointer) const;
  bool locate(const Geometry::Reach& reach, Box& box);
  bool add(const Geometry::Reach& reach, const Geometry& geometry, Judgement& judgement);
  void add(const Geometry::Certain& write, Footprint& footprint) const;
  bool refuse(const Geometry::Reach& reach, Judgement& judgement);
  void find_overlaps(const Footprint& footprint);

  bool deterministic_;
  std::vector<std::string> sites_;  // For each access, its pointer and instruction in words.
  std::vector<uint8_t> is_variable_;
  std::vector<Entry> variables_;  // For each pointer. Empty unless it is a bound variable.
  // The rest is of the latest placement.
  std::span<const uint64_t> pointers_;
  const AllocationMap* allocations_ = nullptr;
  std::vector<const Entry*> homes_;  // What each pointer points into, if anything.
  std::vector<uint32_t> readers_;    // The pointer of each box of may_read_first.
  std::vector<uint32_t> writers_;
  std::vector<Overlap> overlaps_;
  uint32_t refused_ = 0;
  bool trusts_an_index_ = false;
  bool strays_ = false;
};

}  // namespace reprise
