#include "interceptor/device/auditor.h"

#include <fmt/core.h>

#include <cstring>
#include <set>

#include "common/device/hash.h"
#include "interceptor/device/sample.h"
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

msg::ChunkHash digest_without(std::span<const Box> boxes, DeviceRange range, Bytes bytes) {
  for (const Box& box : boxes) blank(box, range, bytes);
  return digest_of(bytes);
}

bool is_repeatable(const Judgement& judgement) {
  return judgement.verdict == Verdict::kIdempotent && judgement.footprint.deterministic;
}

}  // namespace

bool Auditor::draws(const Subject& subject) {
  return is_in_sample(attachment_.welcome.rank, operations_++, attachment_.settings().audit_rate) &&
         (subject.judgement.footprint.bounded || subject.of_call != nullptr) && subject.alone &&
         transfers_.may_wait_for(nullptr) && !work_.has_host_work();
}

// A fault that a survey meets is sticky, and so is met again by whoever can recover from it.
CUresult Auditor::sample(const Subject& subject, Issue issue) {
  Survey before;
  if (!draws(subject) || survey(subject, before) != CUDA_SUCCESS) return issue();
  REPRISE_TRY_CUDA(issue());
  Survey after;
  if (survey(subject, after) != CUDA_SUCCESS) return CUDA_SUCCESS;
  expect_same(subject, before, after, &Piece::unwritten, "wrote outside its footprint");
  expect_same(subject, before, after, &Piece::unwritten_by_call,
              "wrote outside the contract of its call");
  checked_ = !is_repeatable(subject.judgement) || repeat(subject, after, issue);
  return CUDA_SUCCESS;
}

void Auditor::repeat_call(const Subject& subject, Issue issue) {
  Survey first;
  if (attachment_.settings().audit_rate != 0 && is_repeatable(subject.judgement) &&
      draws(subject) && survey(subject, first) == CUDA_SUCCESS)
    (void)repeat(subject, first, issue);
}

bool Auditor::repeat(const Subject& subject, const Survey& first, Issue issue) const {
  spoil(subject);
  const CUresult again = issue();
  Survey second;
  const CUresult surveyed = survey(subject, second);
  if (is_fault(again) || is_fault(surveyed)) return false;
  if (again != CUDA_SUCCESS)
    stop_job({fmt::format("{} cannot be run twice", subject.name), "leave --check-footprints out"});
  if (surveyed != CUDA_SUCCESS) return false;
  expect_same(subject, first, second, &Piece::lasting,
              "was called idempotent, and a second run gave other bytes");
  return true;
}

CUresult Auditor::wait_for_all_contexts() const {
  std::set<CUcontext> contexts(work_.contexts().begin(), work_.contexts().end());
  contexts.insert(current_context());
  for (const auto& [allocation, surroundings] : allocations_.map().entries())
    contexts.insert(allocations_.context_of(raw(allocation.begin)));
  contexts.erase(nullptr);
  for (CUcontext context : contexts) {
    const ScopedContext scope(context);
    REPRISE_TRY_CUDA(driver().cuCtxSynchronize());
  }
  return CUDA_SUCCESS;
}

CUresult Auditor::survey(const Subject& subject, Survey& pieces) const {
  REPRISE_TRY_CUDA(wait_for_all_contexts());
  const Footprint& own = subject.judgement.footprint;
  Bytes bytes;
  for (const auto& [allocation, surroundings] : allocations_.map().entries()) {
    const ScopedContext scope(allocations_.context_of(raw(allocation.begin)));
    for (DeviceAddress at = allocation.begin; at < allocation.end; at = pieces.back().range.end) {
      const DeviceRange range{at, std::min(at + kPieceBytes, allocation.end)};
      bytes.resize(range.size_bytes());
      REPRISE_TRY_CUDA(driver().cuMemcpyDtoH(bytes.data(), raw(at), bytes.size()));
      Piece& piece = pieces.emplace_back(allocation, range);
      piece.lasting = digest_without(subject.scratch, range, bytes);
      if (own.bounded) piece.unwritten = digest_without(own.may_write, range, bytes);
      if (subject.of_call != nullptr)
        piece.unwritten_by_call = digest_without(subject.of_call->may_write, range, bytes);
    }
  }
  return CUDA_SUCCESS;
}

// A fill that the driver refuses only weakens the check.
void Auditor::spoil(const Subject& subject) {
  const Footprint& footprint = subject.judgement.footprint;
  RangeSet outputs;
  for (const std::span<const Box> boxes : {std::span(footprint.must_write), subject.scratch}) {
    for (const Box& box : boxes) {
      if (box.rows == 1) outputs.insert(box.hull());
    }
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
  stop_job({fmt::format("{}, at launch {}, {}, within bytes {} to {} of the allocation at {:#x}",
                        subject.name, attachment_.block().launches(), offence,
                        raw(piece->range.begin) - start, raw(piece->range.end) - start, start),
            "unless it has a data race or indexes out of bounds, Reprise is wrong about it: report "
            "that, and run the job with --analysis off"});
}

}  // namespace reprise::interceptor
