#include "analysis/footprint/launch_evaluator.h"

#include <algorithm>
#include <cstring>

#include "analysis/footprint/placement.h"
#include "analysis/footprint/surveyor.h"

namespace reprise {
namespace {

constexpr size_t kRememberedGeometries = 64;

// Some of the arguments of the current launch, each widened to 64 bits.
class ArgumentList {
 public:
  void add(uint64_t offset, size_t size_bytes) {
    fields_.push_back({offset, size_bytes});
    values_.push_back(0);
    needed_bytes_ = std::max(needed_bytes_, offset + size_bytes);
  }

  [[nodiscard]] bool read(ByteView arguments) {
    if (arguments.size() < needed_bytes_) return false;
    for (size_t index = 0; index < fields_.size(); ++index) {
      std::memcpy(&values_[index], &arguments[fields_[index].offset], fields_[index].size_bytes);
    }
    return true;
  }

  [[nodiscard]] const std::vector<uint64_t>& values() const { return values_; }

 private:
  struct Field {
    uint64_t offset;
    size_t size_bytes;
  };
  std::vector<Field> fields_;
  std::vector<uint64_t> values_;
  uint64_t needed_bytes_ = 0;
};

// A geometry with what it depends on, and its latest placement with what that depends on.
struct Memo {
  LaunchShape shape;
  std::vector<uint64_t> sizes;
  Geometry geometry;
  std::vector<uint64_t> pointers;
  std::optional<uint64_t> generation;
  Judgement judgement;
};

// Far beyond what any device accepts, and within what expressions assume.
bool is_plausible(const LaunchShape& shape) {
  for (size_t axis = 0; axis < 3; ++axis) {
    if (shape.grid[axis] == 0 || shape.grid[axis] > INT32_MAX) return false;
    if (shape.block[axis] == 0 || shape.block[axis] > UINT16_MAX) return false;
  }
  return true;
}

uint64_t hash_of(const LaunchShape& shape, const std::vector<uint64_t>& sizes) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  uint64_t hash = uint64_t{shape.grid[0]} << 32 | shape.grid[1];
  for (const uint64_t size : sizes) hash = hash * kOddMultiplier + size;
  return hash;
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
  explicit State(KernelSummary kernel) : summary(std::move(kernel)), surveyor(summary) {
    for (const expression::Node& node : summary.nodes) {
      if (node.op == expression::Op::kArgument) sizes.add(node.value, node.type.bits / 8);
    }
    for (const auto& pointer : summary.pointers) pointers.add(pointer.argument_offset, 8);
  }

  const Judgement& refuse(std::string_view reason) {
    refusal.reason_parts = {reason};
    return refusal;
  }

  Memo& memo_for(const LaunchShape& shape, ByteView arguments) {
    const uint64_t hash = hash_of(shape, sizes.values());
    for (size_t index = 0; index < hashes.size(); ++index) {
      if (hashes[index] != hash) continue;
      if (memos[index].shape == shape && memos[index].sizes == sizes.values()) return memos[index];
    }
    const size_t index = surveys++ % kRememberedGeometries;
    if (index == memos.size()) {
      memos.emplace_back();
      hashes.emplace_back();
    }
    hashes[index] = hash;
    Memo& memo = memos[index];
    memo.shape = shape;
    memo.sizes = sizes.values();
    memo.generation.reset();
    surveyor.survey(shape, arguments, Surveyor::Effort::kQuick, memo.geometry);
    return memo;
  }

  KernelSummary summary;
  Surveyor surveyor;
  ArgumentList sizes;  // The arguments that geometry depends on.
  ArgumentList pointers;
  std::vector<uint64_t> hashes;  // Of each memo.
  std::vector<Memo> memos;
  uint64_t surveys = 0;
  Judgement refusal;
};

LaunchEvaluator::LaunchEvaluator(KernelSummary summary)
    : state_(std::make_unique<State>(std::move(summary))) {}
LaunchEvaluator::LaunchEvaluator(LaunchEvaluator&&) noexcept = default;
LaunchEvaluator& LaunchEvaluator::operator=(LaunchEvaluator&&) noexcept = default;
LaunchEvaluator::~LaunchEvaluator() = default;

const Judgement& LaunchEvaluator::judge(const LaunchShape& shape, ByteView packed_arguments,
                                        const AllocationMap& allocations) {
  State& state = *state_;
  if (!state.summary.unknown_reason.empty()) return state.refuse(state.summary.unknown_reason);
  if (!is_plausible(shape)) return state.refuse("no device accepts its grid and block sizes");
  if (!state.sizes.read(packed_arguments) || !state.pointers.read(packed_arguments)) {
    return state.refuse("it has fewer arguments than the kernel takes");
  }
  Memo& memo = state.memo_for(shape, packed_arguments);
  if (memo.generation == allocations.generation() && memo.pointers == state.pointers.values()) {
    return memo.judgement;
  }
  memo.generation = allocations.generation();
  memo.pointers = state.pointers.values();
  place(state.summary, memo.geometry, memo.pointers, allocations, memo.judgement);
  if (memo.judgement.verdict == Verdict::kUnknown && memo.geometry.improvable) {
    state.surveyor.survey(shape, packed_arguments, Surveyor::Effort::kThorough, memo.geometry);
    place(state.summary, memo.geometry, memo.pointers, allocations, memo.judgement);
  }
  return memo.judgement;
}

}  // namespace reprise
