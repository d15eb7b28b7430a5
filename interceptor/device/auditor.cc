#include "interceptor/device/auditor.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <set>

#include "common/device/hash.h"
#include "interceptor/pass.h"

namespace reprise::interceptor {
namespace {

constexpr uint64_t kPieceBytes = kMiB;
constexpr unsigned char kSpoiled = 0xff;  // NaN in every width, which survives `0 * x`.

// `bytes` are those of `range`.
void blank(const Box& box, DeviceRange range, Bytes& bytes) {
  const uint64_t first = raw(box.begin);
  uint64_t row =
      box.rows > 1 && first < raw(range.begin) ? (raw(range.begin) - first) / box.pitch_bytes : 0;
  for (; row < box.rows && first + row * box.pitch_bytes < raw(range.end); ++row) {
    const uint64_t start = first + row * box.pitch_bytes;
    const uint64_t begin = std::max(start, raw(range.begin));
    const uint64_t end = std::min(start + box.run_bytes, raw(range.end));
    if (begin < end) std::memset(&bytes[begin - raw(range.begin)], 0, end - begin);
  }
}

}  // namespace

CUresult Auditor::sample(const Subject& subject, Issue issue) {
  const Footprint& footprint = subject.judgement.footprint;
  const uint64_t draw = derive_key(attachment_.welcome.rank, operations_++);
  if (std::ldexp(static_cast<double>(draw >> 11), -53) >= attachment_.settings().audit_rate ||
      !footprint.bounded || !subject.alone || !transfers_.may_wait_for(nullptr) ||
      work_.has_host_work())
    return issue();

  // A fault that a survey meets is sticky, and so is met again by whoever can recover from it.
  Survey before;
  if (survey(footprint, before) != CUDA_SUCCESS) return issue();
  REPRISE_TRY_CUDA(issue());
  Survey after;
  if (survey(footprint, after) != CUDA_SUCCESS) return CUDA_SUCCESS;
  expect_same(subject, before, after, &Piece::unwritten, "wrote outside its footprint");

  if (subject.judgement.verdict == Verdict::kIdempotent && footprint.deterministic) {
    spoil(footprint);
    if (const CUresult again = issue(); again != CUDA_SUCCESS && !is_fault(again)) {
      stop_job({fmt::format("{} cannot be run twice: {}", subject.name, driver().name_of(again)),
                "leave --check-footprints out"});
    }
    Survey repeated;
    if (survey(footprint, repeated) != CUDA_SUCCESS) return CUDA_SUCCESS;
    expect_same(subject, after, repeated, &Piece::whole,
                "was called idempotent, and a second run gave other bytes");
  }
  checked_ = true;
  return CUDA_SUCCESS;
}

CUresult Auditor::survey(const Footprint& footprint, Survey& pieces) const {
  std::set<CUcontext> contexts(work_.contexts().begin(), work_.contexts().end());
  contexts.insert(current_context());
  for (const auto& [allocation, surroundings] : allocations_.map().entries())
    contexts.insert(allocations_.context_of(raw(allocation.begin)));
  contexts.erase(nullptr);
  for (CUcontext context : contexts) {
    const ScopedContext scope(context);
    REPRISE_TRY_CUDA(driver().cuCtxSynchronize());
  }
  Bytes bytes;
  for (const auto& [allocation, surroundings] : allocations_.map().entries()) {
    const ScopedContext scope(allocations_.context_of(raw(allocation.begin)));
    for (DeviceAddress at = allocation.begin; at < allocation.end; at = pieces.back().range.end) {
      const DeviceRange range{at, std::min(at + kPieceBytes, allocation.end)};
      bytes.resize(range.size_bytes());
      REPRISE_TRY_CUDA(driver().cuMemcpyDtoH(bytes.data(), raw(at), bytes.size()));
      const msg::ChunkHash whole = digest_of(bytes);
      for (const Box& box : footprint.may_write) blank(box, range, bytes);
      pieces.push_back({allocation, range, whole, digest_of(bytes)});
    }
  }
  return CUDA_SUCCESS;
}

// A fill that the driver refuses only weakens the check.
void Auditor::spoil(const Footprint& footprint) const {
  RangeSet outputs;
  for (const Box& box : footprint.must_write) {
    if (box.rows == 1) outputs.insert(box.hull());
  }
  for (const Box& box : footprint.may_read_first) outputs.erase(box.hull());
  for (const DeviceRange& range : outputs.ranges())
    driver().cuMemsetD8Async(raw(range.begin), kSpoiled, range.size_bytes(), nullptr);
  driver().cuCtxSynchronize();
}

void Auditor::expect_same(const Subject& subject, const Survey& one, const Survey& other,
                          msg::ChunkHash Piece::* part, std::string_view offence) const {
  const auto piece = std::ranges::mismatch(one, other, {}, part, part).in1;
  if (piece == one.end()) return;
  const uint64_t start = raw(piece->allocation.begin);
  stop_job({fmt::format("launch {}, {}, {}, within bytes {} to {} of the allocation at {:#x}",
                        attachment_.block().launches(), subject.name, offence,
                        raw(piece->range.begin) - start, raw(piece->range.end) - start, start),
            "unless it has a data race or indexes out of bounds, Reprise is wrong about it: report "
            "that, and run the job with --analysis off"});
}

}  // namespace reprise::interceptor
