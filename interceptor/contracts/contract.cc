#include "interceptor/contracts/contract.h"

#include <algorithm>

namespace reprise::interceptor::contracts {
namespace {

// Larger than any device's memory, and small enough that no product of two such numbers wraps.
constexpr uint64_t kMostBytes = uint64_t{1} << 48;
using Wide = unsigned __int128;

bool is_output(Use use) { return use != Use::kRead && use != Use::kSteering; }

DeviceAddress address_of(const void* pointer) {
  return DeviceAddress{reinterpret_cast<uintptr_t>(pointer)};
}

// Repeats the operand along one more axis, whose pitch is no less than any before it. False if the
// repeats may overlap.
bool repeat(Operand& operand, uint64_t count, uint64_t pitch_bytes) {
  Box& box = operand.box;
  const uint64_t hull_bytes = box.hull().size_bytes();
  if (box.rows > 1 && pitch_bytes == box.rows * box.pitch_bytes) {
    box.rows *= count;
    return true;
  }
  operand.is_exact &= box.rows == 1;
  box = pitch_bytes <= hull_bytes ? Box{box.begin, (count - 1) * pitch_bytes + hull_bytes}
                                  : Box{box.begin, hull_bytes, count, pitch_bytes};
  return pitch_bytes >= hull_bytes;
}

void add_to(Footprint& footprint, const Operand& operand, const Box& box) {
  const Use use = operand.use;
  if (use != Use::kWritten && use != Use::kScratch) footprint.may_read_first.push_back(box);
  if (use == Use::kSteering) footprint.trusted_reads.push_back(box);
  if (is_output(use)) footprint.may_write.push_back(box);
  if (use == Use::kUpdated) footprint.may_write_unsteadily.push_back(box);
  if (use == Use::kWritten && operand.is_exact) footprint.must_write.push_back(box);
}

}  // namespace

Contract Contract::none() {
  Contract contract;
  contract.require(false);
  return contract;
}

void Contract::add(std::string_view name, Use use, const void* start, uint64_t element_bytes,
                   std::vector<Axis> axes) {
  Operand operand{name, use, {address_of(start), element_bytes}};
  require(start != nullptr && raw(operand.box.begin) <= INT64_MAX && element_bytes != 0 &&
          element_bytes <= kMostBytes);
  std::ranges::sort(axes, {}, &Axis::stride);
  for (const auto& [count, stride] : axes) {
    if (count == 1) continue;
    const Wide pitch_bytes = Wide{static_cast<uint64_t>(stride)} * element_bytes;
    require(count > 1 && stride >= 0 && pitch_bytes <= kMostBytes &&
            pitch_bytes * (count - 1) + operand.box.hull().size_bytes() <= kMostBytes);
    if (!exists_) return;
    const bool is_apart = repeat(operand, count, pitch_bytes);
    // Interleaved matrices share their hulls and no byte. Those with one address are a race.
    require(!is_output(use) || stride != 0);
    operand.is_exact &= is_apart || !is_output(use);
  }
  operands_.push_back(operand);
}

void Contract::add_if_given(std::string_view name, Use use, const void* start,
                            uint64_t size_bytes) {
  if (start != nullptr && size_bytes != 0) add(name, use, start, size_bytes);
}

void Contract::add_open_ended(std::string_view name, Use use, const void* start) {
  add(name, use == Use::kWritten ? Use::kUpdated : use, start, 1);
  operands_.back().is_exact = false;
  operands_.back().is_open_ended = true;
}

std::optional<Terms> terms_of(const Contract& contract, std::string_view call,
                              const AllocationMap& allocations) {
  if (!contract.exists()) return std::nullopt;
  Terms terms;
  Footprint& footprint = terms.judgement.footprint;
  footprint.bounded = true;
  footprint.deterministic = contract.deterministic;
  for (const Operand& operand : contract.operands()) {
    const std::optional<DeviceRange> allocation = allocations.find(operand.box.begin);
    if (!allocation || operand.box.hull().end > allocation->end) return std::nullopt;
    terms.allocations.insert(*allocation);
    add_to(footprint, operand,
           operand.is_open_ended ? Box::of({operand.box.begin, allocation->end}) : operand.box);
    if (operand.use == Use::kScratch) {
      terms.scratch.push_back(operand.box);
      terms.scratch_bytes += operand.box.run_bytes;
    }
    if (operand.use == Use::kWritten) terms.is_tight &= operand.is_exact && operand.box.rows == 1;
  }

  RangeSet inputs;
  for (const Box& box : footprint.may_read_first) inputs.insert(box.hull());
  const auto overwrites = std::ranges::find_if(contract.operands(), [&](const Operand& operand) {
    return is_output(operand.use) && inputs.overlaps(operand.box.hull());
  });
  if (overwrites == contract.operands().end()) {
    terms.judgement.verdict = Verdict::kIdempotent;
    terms.judgement.reason_parts = {"part of ", call,
                                    ", which by its contract writes nothing that it reads"};
  } else {
    terms.judgement.verdict = Verdict::kNotIdempotent;
    terms.judgement.reason_parts = {"part of ", call,
                                    ", which by its contract may overwrite what it reads, through ",
                                    overwrites->name};
  }
  return terms;
}

Use blended_by(const void* host_beta, uint64_t beta_bytes) {
  if (host_beta == nullptr || beta_bytes == 0) return Use::kUpdated;
  const ByteView beta(static_cast<const std::byte*>(host_beta), beta_bytes);
  const bool is_zero = std::ranges::all_of(beta, [](std::byte one) { return one == std::byte{0}; });
  return is_zero ? Use::kWritten : Use::kUpdated;
}

}  // namespace reprise::interceptor::contracts
