#include "analysis/footprint/launch_evaluator.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "analysis/footprint/geometry_memory.h"
#include "analysis/footprint/placement.h"
#include "analysis/footprint/surveyor.h"

namespace reprise {
namespace {

using Access = KernelSummary::Access;

using Memo = GeometryMemory::Memo;
using expression::Node;
using expression::Op;

constexpr size_t kShapeWords = sizeof(LaunchShape) / sizeof(uint64_t);

struct Field {
  uint32_t offset;
  uint32_t size_bytes;
  uint32_t index;  // Of its value.
  // Larger values count as this one.
  uint64_t most = UINT64_MAX;
};

// For each node, whether it is at most compared with 0, as a pointer that may be null is.
std::vector<bool> only_tested(const KernelSummary& summary) {
  const std::vector<Node>& nodes = summary.nodes;
  std::vector<bool> tested(nodes.size(), true);
  for (const Node& node : nodes) {
    for (size_t side = 0; side < node.inputs().size(); ++side) {
      const expression::NodeId id = node.operands[side];
      const bool is_test = node.op == Op::kEqual && node.type.bits >= nodes[id].type.bits &&
                           nodes[node.operands[1 - side]].op == Op::kConstant &&
                           nodes[node.operands[1 - side]].value == 0;
      if (!is_test) tested[id] = false;
    }
  }
  for (const Access& access : summary.accesses)
    tested[access.guard] = tested[access.offset] = false;
  return tested;
}

// Says whether any value has changed.
bool update(std::span<const Field> fields, ByteView arguments, uint64_t* values) {
  uint64_t change = 0;
  for (const Field& field : fields) {
    const uint64_t value =
        std::min(expression::read_argument(arguments, field.offset, field.size_bytes), field.most);
    change |= std::exchange(values[field.index], value) ^ value;
  }
  return change != 0;
}

// Far beyond what any device accepts, and within what expressions assume.
bool is_plausible(const LaunchShape& shape) {
  for (size_t axis = 0; axis < 3; ++axis) {
    if (shape.grid[axis] == 0 || shape.grid[axis] > INT32_MAX) return false;
    if (shape.block[axis] == 0 || shape.block[axis] > UINT16_MAX) return false;
  }
  return true;
}

}  // namespace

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
  explicit State(KernelSummary kernel);

  const Judgement& refuse(std::string_view reason) {
    refusal.reason_parts = {reason};
    return refusal;
  }

  void recall(const LaunchShape& new_shape, ByteView arguments);
  void survey(ByteView arguments, std::span<const Surveyor::Goal> towards = {});
  std::optional<Conflict> compare(ByteView arguments, Placer::Overlap overlap);
  void place(ByteView arguments, const AllocationMap& allocations);

  bool understood;
  uint64_t needed_bytes = 0;
  std::vector<Field> size_fields;  // The arguments that geometry depends on.
  std::vector<Field> pointer_fields;
  // Of the latest launch.
  LaunchShape shape;
  std::vector<uint64_t> sizes;  // The shape, and then the size fields.
  std::vector<uint64_t> pointers;
  std::optional<uint64_t> generation;
  Memo* memo = nullptr;
  const Memo* surveyed = nullptr;  // Whose the patches are.
  Judgement judgement;

  KernelSummary summary;
  Surveyor surveyor;
  Patches patches;
  Placer placer;
  std::optional<GeometryMemory> memory;
  std::vector<Surveyor::Goal> goals;
  std::vector<std::string> symbols;
  Judgement refusal;
};

LaunchEvaluator::State::State(KernelSummary kernel)
    : understood(kernel.unknown_reason.empty()),
      pointers(kernel.pointers.size()),
      summary(std::move(kernel)),
      surveyor(summary),
      patches(summary),
      placer(summary, patches),
      goals(pointers.size()) {
  if (!understood) return;
  const auto add = [&](std::vector<Field>& fields, uint32_t offset, uint32_t bytes, size_t index) {
    fields.push_back({offset, bytes, static_cast<uint32_t>(index)});
    needed_bytes = std::max(needed_bytes, uint64_t{offset} + bytes);
  };
  const std::vector<bool> tested = only_tested(summary);
  for (size_t id = 0; id < summary.nodes.size(); ++id) {
    const Node& node = summary.nodes[id];
    if (node.op != Op::kArgument) continue;
    add(size_fields, node.value, node.type.bits / 8, kShapeWords + size_fields.size());
    if (tested[id]) size_fields.back().most = 1;
  }
  sizes.resize(kShapeWords + size_fields.size());
  for (size_t index = 0; index < pointers.size(); ++index) {
    const KernelSummary::Pointer& pointer = summary.pointers[index];
    if (pointer.symbol.empty()) {
      add(pointer_fields, pointer.argument_offset, sizeof(DeviceAddress), index);
    } else {
      symbols.push_back(pointer.symbol);
    }
  }
  memory.emplace(sizes.size(), patches);
  Footprint& footprint = judgement.footprint;
  footprint.may_read_first.reserve(patches.most_reaches(Access::kReads));
  footprint.may_write.reserve(patches.most_reaches(Access::kWrites));
  footprint.must_write.reserve(patches.most_certain_writes());
  footprint.may_write_unsteadily.reserve(patches.most_reaches(Access::kUnsteady));
  footprint.trusted_reads.reserve(patches.most_reaches(Access::kTrusted));
}

void LaunchEvaluator::State::survey(ByteView arguments, std::span<const Surveyor::Goal> towards) {
  surveyor.survey(shape, arguments, towards, patches);
  surveyed = memo;
}

// Finds or makes the memo for the sizes.
void LaunchEvaluator::State::recall(const LaunchShape& new_shape, ByteView arguments) {
  generation.reset();
  memo = nullptr;
  if (!is_plausible(new_shape)) return;
  shape = new_shape;
  std::memcpy(sizes.data(), &new_shape, sizeof new_shape);
  const auto [found, is_new] = memory->find_or_add(sizes.data());
  memo = &found;
  if (!is_new) return;
  survey(arguments);
  patches.outline(memo->geometry);
}

// The outcome depends on the distance between the pointers alone, which is most often 0.
std::optional<Conflict> LaunchEvaluator::State::compare(ByteView arguments,
                                                        Placer::Overlap overlap) {
  const auto [written, read] = overlap;
  const auto distance = static_cast<int64_t>(pointers[read] - pointers[written]);
  const std::span comparisons(memo->comparisons);
  for (const auto& known :
       comparisons.first(std::min(memo->comparison_count, comparisons.size()))) {
    if (known.written == written && known.read == read && known.distance_bytes == distance) {
      return known.conflict;
    }
  }
  if (surveyed != memo) survey(arguments);
  std::optional<Conflict> conflict = patches.conflict(written, read, distance);
  if (conflict && conflict->improvable) {
    std::ranges::fill(goals, Surveyor::Goal{});
    goals[written].exactness = goals[read].exactness = true;
    survey(arguments, goals);
    conflict = patches.conflict(written, read, distance);
  }
  comparisons[memo->comparison_count++ % comparisons.size()] = {written, read, distance, conflict};
  return conflict;
}

void LaunchEvaluator::State::place(ByteView arguments, const AllocationMap& allocations) {
  generation = allocations.generation();
  Geometry& geometry = memo->geometry;
  placer.place(geometry, pointers, allocations, judgement);
  if (!judgement.footprint.bounded && geometry.improvable) {
    placer.set_goals(goals);
    survey(arguments, goals);
    patches.outline(geometry);
    placer.place(geometry, pointers, allocations, judgement);
    // Having failed, it is not tried at every later launch.
    geometry.improvable &= judgement.footprint.bounded;
  }
  if (!judgement.footprint.bounded) return;
  for (const Placer::Overlap overlap : placer.overlaps()) {
    if (const auto conflict = compare(arguments, overlap))
      return placer.blame(*conflict, judgement);
  }
  judgement.footprint.spares_its_inputs = true;
}

LaunchEvaluator::LaunchEvaluator(KernelSummary summary)
    : state_(std::make_unique<State>(std::move(summary))) {}
LaunchEvaluator::LaunchEvaluator(LaunchEvaluator&&) noexcept = default;
LaunchEvaluator& LaunchEvaluator::operator=(LaunchEvaluator&&) noexcept = default;
LaunchEvaluator::~LaunchEvaluator() = default;

const std::vector<std::string>& LaunchEvaluator::symbols() const { return state_->symbols; }

void LaunchEvaluator::bind(std::string_view symbol, DeviceRange where) {
  State& state = *state_;
  for (uint32_t index = 0; index < state.pointers.size(); ++index) {
    if (symbol.empty() || state.summary.pointers[index].symbol != symbol) continue;
    state.pointers[index] = raw(where.begin);
    state.placer.bind(index, where);
    state.generation.reset();
  }
}

const Judgement& LaunchEvaluator::judge(const LaunchShape& shape, ByteView packed_arguments,
                                        const AllocationMap& allocations) {
  State& state = *state_;
  if (!state.understood) return state.refuse(state.summary.unknown_reason);
  if (packed_arguments.size() < state.needed_bytes) {
    return state.refuse("it has fewer arguments than the kernel takes");
  }
  const bool resized = update(state.size_fields, packed_arguments, state.sizes.data());
  const bool moved = update(state.pointer_fields, packed_arguments, state.pointers.data());
  if (resized || state.memo == nullptr || std::memcmp(&shape, &state.shape, sizeof shape) != 0) {
    state.recall(shape, packed_arguments);
    if (state.memo == nullptr) return state.refuse("no device accepts its grid and block sizes");
  }
  if (moved || state.generation != allocations.generation())
    state.place(packed_arguments, allocations);
  return state.judgement;
}

}  // namespace reprise
