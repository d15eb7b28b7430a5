#include "analysis/summary/argument_layout.h"

#include <algorithm>
#include <optional>

#include "analysis/summary/ir.h"

namespace reprise {
namespace {

using Parameter = binary::Cubin::Parameter;

constexpr uint32_t kBoundsBytes = 2 * sizeof(uint64_t);

class Mover {
 public:
  Mover(ArgumentLayout from, ArgumentLayout to)
      : from_(from.begin(), from.end()), to_(to.begin(), to.end()) {}

  // The bounds of a tensor move as one more argument would.
  void append_bounds(uint32_t offset) {
    const uint64_t end = to_.empty() ? 0 : to_.back().offset + to_.back().size_bytes;
    from_.push_back({offset, kBoundsBytes});
    to_.push_back({static_cast<uint32_t>(round_up(end, kBoundsBytes)), kBoundsBytes});
  }

  // A value may span neighbours, and padding, provided that they all move alike.
  template <typename Offset>
  [[nodiscard]] bool move(Offset& offset, uint32_t size_bytes) const {
    const int64_t begin = offset;
    std::optional<int64_t> shift;
    for (size_t index = 0; index < from_.size(); ++index) {
      const int64_t start = from_[index].offset;
      if (start >= begin + size_bytes || start + from_[index].size_bytes <= begin) continue;
      const int64_t own = to_[index].offset - start;
      if (shift.value_or(own) != own) return false;
      shift = own;
    }
    if (!shift || begin + *shift < 0) return false;
    offset = static_cast<Offset>(begin + *shift);
    return true;
  }

  [[nodiscard]] bool move(std::vector<expression::Node>& nodes) const {
    return std::ranges::all_of(nodes, [&](expression::Node& node) {
      return node.op != expression::Op::kArgument || move(node.value, node.type.bits / 8);
    });
  }

 private:
  std::vector<Parameter> from_;
  std::vector<Parameter> to_;
};

}  // namespace

KernelSummary with_layout(KernelSummary summary, ArgumentLayout from, ArgumentLayout to) {
  if (!std::ranges::equal(from, to, {}, &Parameter::size_bytes, &Parameter::size_bytes))
    return KernelSummary::unknown("its cubin has other parameters than the driver reports");
  if (std::ranges::equal(from, to, {}, &Parameter::offset, &Parameter::offset)) return summary;

  Mover mover(from, to);
  for (const KernelSummary::TensorMap& map : summary.tensor_maps)
    mover.append_bounds(map.bounds_offset);
  if (!mover.move(summary.arithmetic.nodes)) summary.arithmetic = {};
  bool moved = mover.move(summary.nodes);
  for (KernelSummary::Pointer& pointer : summary.pointers)
    moved &= !pointer.symbol.empty() || mover.move(pointer.argument_offset, sizeof(DeviceAddress));
  for (KernelSummary::TensorMap& map : summary.tensor_maps) {
    moved &= mover.move(map.argument_offset, ir::kTensorMapBytes) &&
             mover.move(map.bounds_offset, kBoundsBytes);
  }
  return moved ? summary
               : KernelSummary::unknown("it reads across arguments that the driver lays out apart");
}

}  // namespace reprise
