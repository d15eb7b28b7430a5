#include "analysis/footprint/placement.h"

#include <algorithm>

namespace reprise {
namespace {

using expression::Wide;
using Access = KernelSummary::Access;
using Reach = Geometry::Reach;

bool has(const Reach& reach, Access::Trait trait) { return (reach.traits & trait) != 0; }

bool is_certain(const Reach& reach, const Geometry& geometry) {
  const auto& writes = geometry.certain_writes;
  return std::any_of(writes.begin(), writes.end(), [&](const Geometry::Certain& write) {
    return write.pointer == reach.pointer && write.begin <= reach.begin &&
           reach.end <= write.begin + write.run_bytes;
  });
}

class Placement {
 public:
  Placement(const KernelSummary& summary, const Geometry& geometry,
            std::span<const uint64_t> pointers, const AllocationMap& allocations,
            Judgement& judgement)
      : summary_(summary),
        geometry_(geometry),
        pointers_(pointers),
        allocations_(allocations),
        judgement_(judgement),
        footprint_(judgement.footprint) {}

  void run() {
    for (auto* boxes : {&footprint_.may_read_first, &footprint_.may_write, &footprint_.must_write,
                        &footprint_.may_write_unsteadily, &footprint_.trusted_reads}) {
      boxes->clear();
    }
    judgement_.verdict = Verdict::kIdempotent;
    judgement_.reason_parts = {"it writes nothing that it reads"};
    footprint_.deterministic = summary_.deterministic;
    footprint_.bounded = std::all_of(geometry_.reaches.begin(), geometry_.reaches.end(),
                                     [&](const Reach& reach) { return add(reach); });
    if (!footprint_.bounded) return;
    if (!trusts_an_index_) footprint_.trusted_reads.clear();
    for (const Geometry::Certain& write : geometry_.certain_writes) add(write);
    find_overwritten_input();
  }

 private:
  [[nodiscard]] std::string_view name(const Reach& reach) const {
    return summary_.pointers[reach.pointer].name;
  }

  // The bytes of the reach, if they are known to lie in one allocation.
  std::optional<DeviceRange> locate(const Reach& reach) {
    const Wide base = pointers_[reach.pointer];
    Wide begin = base + reach.begin;
    Wide end = base + reach.end;
    const bool indexed = has(reach, Access::kIndexed);
    if (!indexed && (reach.begin <= -Geometry::kFar || reach.end > Geometry::kFar)) return {};
    const auto home = allocations_.find(DeviceAddress(indexed ? base : begin));
    if (!home) return {};
    if (begin < raw(home->begin) || end > raw(home->end)) {
      if (!indexed) return {};
      begin = std::max<Wide>(begin, raw(home->begin));
      end = std::min<Wide>(end, raw(home->end));
      if (begin >= end) return {};
      trusts_an_index_ |= has(reach, Access::kWrites);
    }
    return DeviceRange{DeviceAddress(begin), DeviceAddress(end)};
  }

  bool add(const Reach& reach) {
    const std::optional<DeviceRange> range = locate(reach);
    if (!range) return fail(reach);
    const Box box = Box::of(*range);
    if (has(reach, Access::kReads)) footprint_.may_read_first.push_back(box);
    if (has(reach, Access::kTrusted)) footprint_.trusted_reads.push_back(box);
    if (has(reach, Access::kWrites)) footprint_.may_write.push_back(box);
    if (!has(reach, Access::kUnsteady) || is_certain(reach, geometry_)) return true;
    footprint_.may_write_unsteadily.push_back(box);
    if (has(reach, Access::kScheduled)) {
      judgement_.verdict = Verdict::kNotIdempotent;
      judgement_.reason_parts = {"which bytes it writes through ", name(reach),
                                 " may depend on scheduling"};
    }
    return true;
  }

  bool fail(const Reach& reach) {
    judgement_.verdict = Verdict::kUnknown;
    judgement_.reason_parts = {has(reach, Access::kWrites) ? "writes" : "reads", " through ",
                               name(reach), " are not known to stay inside one device allocation"};
    return false;
  }

  // A write that was clipped to its allocation is certain only if it lies inside.
  void add(const Geometry::Certain& write) {
    const Box box{DeviceAddress{pointers_[write.pointer]} + write.begin,
                  static_cast<uint64_t>(write.run_bytes), static_cast<uint64_t>(write.rows.count),
                  static_cast<uint64_t>(write.rows.step_bytes)};
    const DeviceRange hull = box.hull();
    const auto home = allocations_.find(hull.begin);
    if (home && hull.size_bytes() <= raw(home->end) - raw(hull.begin)) {
      footprint_.must_write.push_back(box);
    }
  }

  // The reach that gave the box at `index` among those with the trait.
  [[nodiscard]] const Reach& source(Access::Trait trait, size_t index) const {
    return *std::find_if(geometry_.reaches.begin(), geometry_.reaches.end(),
                         [&](const Reach& reach) { return has(reach, trait) && index-- == 0; });
  }

  void find_overwritten_input() {
    for (size_t w = 0; w < footprint_.may_write.size(); ++w) {
      const DeviceRange write = footprint_.may_write[w].hull();
      for (size_t r = 0; r < footprint_.may_read_first.size(); ++r) {
        const DeviceRange read = footprint_.may_read_first[r].hull();
        if (write.end <= read.begin || read.end <= write.begin) continue;
        judgement_.verdict = Verdict::kNotIdempotent;
        judgement_.reason_parts = {"writes through ", name(source(Access::kWrites, w)),
                                   " may overwrite what it reads through ",
                                   name(source(Access::kReads, r))};
        return;
      }
    }
  }

  const KernelSummary& summary_;
  const Geometry& geometry_;
  std::span<const uint64_t> pointers_;
  const AllocationMap& allocations_;
  Judgement& judgement_;
  Footprint& footprint_;
  bool trusts_an_index_ = false;
};

}  // namespace

void place(const KernelSummary& summary, const Geometry& geometry,
           std::span<const uint64_t> pointers, const AllocationMap& allocations,
           Judgement& judgement) {
  Placement(summary, geometry, pointers, allocations, judgement).run();
}

}  // namespace reprise
