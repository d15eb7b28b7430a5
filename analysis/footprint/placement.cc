#include "analysis/footprint/placement.h"

#include <algorithm>

namespace reprise {
namespace {

using expression::Interval;
using expression::Wide;
using Access = KernelSummary::Access;
using Reach = Geometry::Reach;

bool has(const Reach& reach, Access::Trait trait) { return (reach.traits & trait) != 0; }

bool holds(DeviceRange range, Wide begin, Wide end) {
  return raw(range.begin) <= begin && end <= raw(range.end);
}

bool is_certain(const Reach& reach, const Geometry& geometry) {
  const auto& writes = geometry.certain_writes;
  return std::any_of(writes.begin(), writes.end(), [&](const Geometry::Certain& write) {
    return write.pointer == reach.pointer && write.begin <= reach.begin &&
           reach.end <= write.begin + write.run_bytes;
  });
}

std::string site_of(const Access& access, const KernelSummary& summary) {
  std::string site = summary.pointers[access.pointer].name;
  if (access.line == 0) return site;
  site += " (" + place_in(summary.listing, access.line);
  if (access.source < summary.sources.size() && !summary.sources[access.source].empty()) {
    site += ", " + summary.sources[access.source];
  }
  return site + ")";
}

}  // namespace

Placer::Placer(const KernelSummary& summary, const Patches& patches)
    : deterministic_(summary.deterministic),
      variables_(summary.pointers.size()),
      homes_(variables_.size()) {
  for (const Access& access : summary.accesses) sites_.push_back(site_of(access, summary));
  for (const auto& pointer : summary.pointers) is_variable_.push_back(!pointer.symbol.empty());
  const size_t reads = patches.most_reaches(Access::kReads);
  const size_t writes = patches.most_reaches(Access::kWrites);
  readers_.reserve(reads);
  writers_.reserve(writes);
  overlaps_.reserve(std::min(reads, variables_.size()) * std::min(writes, variables_.size()));
}

inline const Placer::Entry* Placer::entry_at(DeviceAddress address) const {
  if (const Entry* entry = allocations_->entry_at(address)) return entry;
  for (const Entry& variable : variables_) {
    if (holds(variable.allocation, raw(address), Wide{raw(address)} + 1)) return &variable;
  }
  return nullptr;
}

// A pointer to the end of one allocation is also the start of one that follows without a gap.
inline bool Placer::may_be_an_end(uint32_t pointer) const {
  const DeviceAddress address{pointers_[pointer]};
  return !is_variable(pointer) && address == home_of(pointer)->allocation.begin &&
         entry_at(DeviceAddress{raw(address) - 1}) != nullptr;
}

// False unless the bytes of the reach are known to lie where a footprint may.
inline bool Placer::locate(const Reach& reach, Box& box) {
  const Wide base = pointers_[reach.pointer];
  Wide begin = base + reach.begin;
  Wide end = base + reach.end;
  const Entry* home = home_of(reach.pointer);
  if (home == nullptr || !holds(home->allocation, begin, end)) [[unlikely]] {
    if (is_unbound(reach.pointer) || has(reach, Access::kAnchor)) return false;
    const bool writes = has(reach, Access::kWrites);
    if (has(reach, Access::kIndexed) || (is_variable(reach.pointer) && !writes)) {
      if (home == nullptr || (begin < base && may_be_an_end(reach.pointer))) return false;
      begin = std::max<Wide>(begin, raw(home->allocation.begin));
      end = std::min<Wide>(end, raw(home->allocation.end));
      if (begin >= end) return false;
      trusts_an_index_ |= writes;
    } else if (reach.begin <= -Geometry::kFar || reach.end > Geometry::kFar) {
      return false;
    } else if (const Entry* other = entry_at(DeviceAddress(begin));
               other == nullptr || !holds(other->allocation, begin, end)) {
      if (writes || home == nullptr || !holds(home->surroundings, begin, end)) return false;
      strays_ = true;
    }
  }
  box = Box::of({DeviceAddress(begin), DeviceAddress(end)});
  return true;
}

inline bool Placer::add(const Reach& reach, const Geometry& geometry, Judgement& judgement) {
  Box box;
  if (!locate(reach, box)) return refuse(reach, judgement);
  Footprint& footprint = judgement.footprint;
  if (has(reach, Access::kReads)) {
    footprint.may_read_first.push_back(box);
    readers_.push_back(reach.pointer);
  }
  if (has(reach, Access::kWrites)) {
    footprint.may_write.push_back(box);
    writers_.push_back(reach.pointer);
  }
  if (has(reach, Access::kTrusted)) footprint.trusted_reads.push_back(box);
  if (!has(reach, Access::kUnsteady) || is_certain(reach, geometry)) return true;
  footprint.may_write_unsteadily.push_back(box);
  if (has(reach, Access::kScheduled)) {
    judgement.verdict = Verdict::kNotIdempotent;
    judgement.reason_parts = {"which bytes it writes through ", sites_[reach.highest],
                              " may depend on scheduling"};
  }
  return true;
}

bool Placer::refuse(const Reach& reach, Judgement& judgement) {
  refused_ = reach.pointer;
  const Entry* home = home_of(reach.pointer);
  const bool too_low =
      home != nullptr && Wide{pointers_[reach.pointer]} + reach.begin < raw(home->allocation.begin);
  const bool unbound = is_unbound(reach.pointer);
  judgement.verdict = Verdict::kUnknown;
  judgement.reason_parts = {has(reach, Access::kWrites)  ? "writes through "
                            : has(reach, Access::kReads) ? "reads through "
                                                         : "indices into ",
                            sites_[too_low ? reach.lowest : reach.highest],
                            has(reach, Access::kStray) ? " may go through a loaded pointer instead"
                            : unbound ? " go to a module variable whose address is not known"
                                      : " are not known to stay inside one device allocation"};
  return false;
}

// A write that was clipped to its allocation is certain only if it lies inside what was kept.
inline void Placer::add(const Geometry::Certain& write, Footprint& footprint) const {
  const Box box{DeviceAddress{pointers_[write.pointer]} + write.begin,
                static_cast<uint64_t>(write.run_bytes), static_cast<uint64_t>(write.rows.count),
                static_cast<uint64_t>(write.rows.step_bytes)};
  if (trusts_an_index_) {
    const Entry* home = home_of(write.pointer);
    const Wide begin = Wide{pointers_[write.pointer]} + write.begin;
    if (home == nullptr || !holds(home->allocation, begin, begin + box.hull().size_bytes())) return;
  }
  footprint.must_write.push_back(box);
}

inline void Placer::find_overlaps(const Footprint& footprint) {
  overlaps_.clear();
  for (size_t w = 0; w < writers_.size(); ++w) {
    const Box& write = footprint.may_write[w];
    for (size_t r = 0; r < readers_.size(); ++r) {
      const Box& read = footprint.may_read_first[r];
      // One test, since which of two pointers is the higher cannot be predicted.
      const uint64_t distance = raw(read.begin) + read.run_bytes - 1 - raw(write.begin);
      if (distance >= read.run_bytes + write.run_bytes - 1) continue;
      const Overlap overlap{writers_[w], readers_[r]};
      if (std::ranges::count(overlaps_, overlap) == 0) overlaps_.push_back(overlap);
    }
  }
}

[[gnu::flatten]] void Placer::place(const Geometry& geometry, std::span<const uint64_t> pointers,
                                    const AllocationMap& allocations, Judgement& judgement) {
  pointers_ = pointers;
  allocations_ = &allocations;
  for (uint32_t pointer = 0; pointer < pointers.size(); ++pointer) {
    homes_[pointer] =
        is_variable(pointer) ? &variables_[pointer] : entry_at(DeviceAddress{pointers[pointer]});
  }
  trusts_an_index_ = strays_ = false;
  readers_.clear();
  writers_.clear();
  Footprint& footprint = judgement.footprint;
  footprint.may_read_first.clear();
  footprint.may_write.clear();
  footprint.must_write.clear();
  footprint.may_write_unsteadily.clear();
  footprint.trusted_reads.clear();
  footprint.bounded = footprint.spares_its_inputs = false;
  judgement.verdict = Verdict::kIdempotent;
  judgement.reason_parts = {"it writes nothing that it reads"};
  for (const Reach& reach : geometry.reaches) {
    if (!add(reach, geometry, judgement)) return;
  }
  footprint.bounded = true;
  // No checkpoint holds what lies between allocations.
  footprint.deterministic = deterministic_ && !strays_;
  if (!trusts_an_index_) footprint.trusted_reads.clear();
  for (const Geometry::Certain& write : geometry.certain_writes) add(write, footprint);
  find_overlaps(footprint);
}

void Placer::blame(const Conflict& conflict, Judgement& judgement) const {
  judgement.verdict = Verdict::kNotIdempotent;
  judgement.reason_parts = {"writes through ", sites_[conflict.write],
                            " may overwrite what it reads through ", sites_[conflict.read]};
}

void Placer::set_goals(std::span<Surveyor::Goal> goals) const {
  for (uint32_t pointer = 0; pointer < goals.size(); ++pointer) {
    const Wide base = pointers_[pointer];
    const auto offsets = [&](DeviceRange range) {
      return Interval{raw(range.begin) - base, raw(range.end) - 1 - base};
    };
    goals[pointer] = {};
    if (const Entry* home = home_of(pointer)) {
      goals[pointer].writes = offsets(home->allocation);
      if (!is_variable(pointer)) goals[pointer].reads = offsets(home->surroundings);
    } else if (pointer == refused_ || base == 0) {
      goals[pointer] = {Surveyor::Goal::kNowhere, Surveyor::Goal::kNowhere};
    }
  }
}

}  // namespace reprise
