#include "analysis/footprint/launch_evaluator.h"

#include <algorithm>
#include <cstring>

#include "analysis/footprint/placement.h"
#include "analysis/footprint/surveyor.h"

namespace reprise {
namespace {

using Access = KernelSummary::Access;

constexpr size_t kRememberedGeometries = 32;
constexpr size_t kRememberedComparisons = 8;

struct Field {
  uint32_t offset;
  uint32_t size_bytes;
  uint32_t index;  // Of its value.
};

// What comparing the patches of two pointers gave.
struct Comparison {
  Placer::Overlap pointers;
  int64_t distance_bytes;
  std::optional<Conflict> conflict;
};

// A geometry with what it depends on, and its latest placement with what that depends on.
struct Memo {
  Memo(const Patches& patches, size_t size_count, size_t pointer_count)
      : sizes(size_count), pointers(pointer_count) {
    geometry.reaches.reserve(patches.most_reaches(0));
    geometry.certain_writes.reserve(patches.most_certain_writes());
    Footprint& footprint = judgement.footprint;
    footprint.may_read_first.reserve(patches.most_reaches(Access::kReads));
    footprint.may_write.reserve(patches.most_reaches(Access::kWrites));
    footprint.must_write.reserve(patches.most_certain_writes());
    footprint.may_write_unsteadily.reserve(patches.most_reaches(Access::kUnsteady));
    footprint.trusted_reads.reserve(patches.most_reaches(Access::kTrusted));
  }

  LaunchShape shape{.grid = {}};  // No launch has this one.
  std::vector<uint64_t> sizes;
  std::vector<uint64_t> pointers;
  std::optional<uint64_t> generation;
  Geometry geometry;
  Judgement judgement;
  size_t comparison_count = 0;
  std::array<Comparison, kRememberedComparisons> comparisons;
};

// The lists are too short for a call of memcmp to pay.
bool same(const std::vector<uint64_t>& left, const std::vector<uint64_t>& right) {
  uint64_t difference = 0;
  for (size_t index = 0; index < left.size(); ++index) difference |= left[index] ^ right[index];
  return difference == 0;
}

// Far beyond what any device accepts, and within what expressions assume.
bool is_plausible(const LaunchShape& shape) {
  for (size_t axis = 0; axis < 3; ++axis) {
    if (shape.grid[axis] == 0 || shape.grid[axis] > INT32_MAX) return false;
    if (shape.block[axis] == 0 || shape.block[axis] > UINT16_MAX) return false;
  }
  return true;
}

uint8_t tag_of(const LaunchShape& shape, const std::vector<uint64_t>& sizes) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  uint64_t hash = (uint64_t{shape.grid[0]} << 32 | shape.grid[1]) * kOddMultiplier;
  for (const uint64_t size : sizes) hash = (hash + size) * kOddMultiplier;
  return hash >> 56;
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

  Memo& memo_for(const LaunchShape& shape, ByteView arguments);
  void survey(const Memo& memo, ByteView arguments, std::span<const Surveyor::Goal> towards = {});
  std::optional<Conflict> compare(Memo& memo, ByteView arguments, Placer::Overlap overlap);
  void place(Memo& memo, ByteView arguments, const AllocationMap& allocations);

  KernelSummary summary;
  Surveyor surveyor;
  Patches patches;
  Placer placer;
  std::vector<std::string> symbols;
  std::vector<Field> size_fields;  // The arguments that geometry depends on.
  std::vector<Field> pointer_fields;
  uint64_t needed_bytes = 0;
  // Of the current launch.
  std::vector<uint64_t> sizes;
  std::vector<uint64_t> pointers;
  std::vector<Surveyor::Goal> goals;

  std::array<uint8_t, kRememberedGeometries> tags{};  // Of each memo.
  std::vector<Memo> memos;
  uint64_t surveys = 0;
  const Memo* surveyed = nullptr;  // Whose the patches are.
  Judgement refusal;
};

LaunchEvaluator::State::State(KernelSummary kernel)
    : summary(std::move(kernel)),
      surveyor(summary),
      patches(summary),
      placer(summary, patches),
      pointers(summary.pointers.size()),
      goals(summary.pointers.size()) {
  if (!summary.unknown_reason.empty()) return;
  const auto add = [&](std::vector<Field>& fields, uint32_t offset, uint32_t bytes, size_t index) {
    fields.push_back({offset, bytes, static_cast<uint32_t>(index)});
    needed_bytes = std::max(needed_bytes, uint64_t{offset} + bytes);
  };
  for (const expression::Node& node : summary.nodes) {
    if (node.op != expression::Op::kArgument) continue;
    add(size_fields, node.value, node.type.bits / 8, size_fields.size());
  }
  sizes.resize(size_fields.size());
  for (size_t index = 0; index < pointers.size(); ++index) {
    const KernelSummary::Pointer& pointer = summary.pointers[index];
    if (pointer.symbol.empty()) {
      add(pointer_fields, pointer.argument_offset, sizeof(DeviceAddress), index);
    } else {
      symbols.push_back(pointer.symbol);
    }
  }
  memos.reserve(kRememberedGeometries);
  while (memos.size() < kRememberedGeometries) {
    memos.emplace_back(patches, sizes.size(), pointers.size());
  }
}

void LaunchEvaluator::State::survey(const Memo& memo, ByteView arguments,
                                    std::span<const Surveyor::Goal> towards) {
  surveyor.survey(memo.shape, arguments, towards, patches);
  surveyed = &memo;
}

inline Memo& LaunchEvaluator::State::memo_for(const LaunchShape& shape, ByteView arguments) {
  const uint8_t tag = tag_of(shape, sizes);
  for (size_t index = 0; index < tags.size(); ++index) {
    const void* found = std::memchr(&tags[index], tag, tags.size() - index);
    if (found == nullptr) break;
    index = static_cast<const uint8_t*>(found) - tags.data();
    Memo& memo = memos[index];
    if (std::memcmp(&memo.shape, &shape, sizeof shape) == 0 && same(memo.sizes, sizes)) return memo;
  }
  const size_t index = surveys++ % kRememberedGeometries;
  tags[index] = tag;
  Memo& memo = memos[index];
  memo.shape = shape;
  memo.sizes.swap(sizes);
  memo.generation.reset();
  memo.comparison_count = 0;
  survey(memo, arguments);
  patches.outline(memo.geometry);
  return memo;
}

// The outcome depends on the distance between the pointers alone, which is most often 0.
std::optional<Conflict> LaunchEvaluator::State::compare(Memo& memo, ByteView arguments,
                                                        Placer::Overlap overlap) {
  const auto distance = static_cast<int64_t>(pointers[overlap.read] - pointers[overlap.written]);
  const size_t count = std::min(memo.comparison_count, kRememberedComparisons);
  for (const Comparison& known : std::span(memo.comparisons).first(count)) {
    if (known.pointers == overlap && known.distance_bytes == distance) return known.conflict;
  }
  if (surveyed != &memo) survey(memo, arguments);
  std::optional<Conflict> conflict = patches.conflict(overlap.written, overlap.read, distance);
  if (conflict && conflict->improvable) {
    std::ranges::fill(goals, Surveyor::Goal{});
    goals[overlap.written].exactness = goals[overlap.read].exactness = true;
    survey(memo, arguments, goals);
    conflict = patches.conflict(overlap.written, overlap.read, distance);
  }
  memo.comparisons[memo.comparison_count++ % kRememberedComparisons] = {overlap, distance,
                                                                        conflict};
  return conflict;
}

void LaunchEvaluator::State::place(Memo& memo, ByteView arguments,
                                   const AllocationMap& allocations) {
  Judgement& judgement = memo.judgement;
  placer.place(memo.geometry, pointers, allocations, judgement);
  if (!judgement.footprint.bounded && memo.geometry.improvable) {
    placer.set_goals(goals);
    survey(memo, arguments, goals);
    patches.outline(memo.geometry);
    placer.place(memo.geometry, pointers, allocations, judgement);
    // Having failed, it is not tried at every later launch.
    memo.geometry.improvable &= judgement.footprint.bounded;
  }
  if (!judgement.footprint.bounded) return;
  for (const Placer::Overlap overlap : placer.overlaps()) {
    if (const auto conflict = compare(memo, arguments, overlap)) {
      return placer.blame(*conflict, judgement);
    }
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
    for (Memo& memo : state.memos) memo.generation.reset();
  }
}

const Judgement& LaunchEvaluator::judge(const LaunchShape& shape, ByteView packed_arguments,
                                        const AllocationMap& allocations) {
  State& state = *state_;
  if (!state.summary.unknown_reason.empty()) return state.refuse(state.summary.unknown_reason);
  if (!is_plausible(shape)) return state.refuse("no device accepts its grid and block sizes");
  if (packed_arguments.size() < state.needed_bytes) {
    return state.refuse("it has fewer arguments than the kernel takes");
  }
  for (const Field& field : state.size_fields) {
    state.sizes[field.index] =
        expression::read_argument(packed_arguments, field.offset, field.size_bytes);
  }
  for (const Field& field : state.pointer_fields) {
    state.pointers[field.index] =
        expression::read_argument(packed_arguments, field.offset, sizeof(DeviceAddress));
  }
  Memo& memo = state.memo_for(shape, packed_arguments);
  if (memo.generation != allocations.generation() || !same(memo.pointers, state.pointers)) {
    memo.generation = allocations.generation();
    std::ranges::copy(state.pointers, memo.pointers.begin());
    state.place(memo, packed_arguments, allocations);
  }
  return memo.judgement;
}

}  // namespace reprise
