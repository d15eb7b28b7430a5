#include "interceptor/device/verifier.h"

#include "common/device/hash.h"
#include "interceptor/device/sample.h"

namespace reprise::interceptor {
namespace {

uint64_t size_bytes_of(const RangeSet& set) {
  uint64_t total = 0;
  for (const DeviceRange& range : set.ranges()) total += range.size_bytes();
  return total;
}

RangeSet hulls_of(std::span<const Box> boxes) {
  RangeSet set;
  for (const Box& box : boxes) set.insert(box.hull());
  return set;
}

// What is in `written` and not certainly written, but for the gaps of strided boxes, which count.
RangeSet loose_part(RangeSet written, const Footprint& footprint) {
  for (const Box& box : footprint.must_write) {
    if (box.rows == 1) written.erase(box.hull());
  }
  return written;
}

}  // namespace

bool Verifier::is_sampled() const {
  const double rate = attachment_.settings().verify_rate;
  return rate != 0 && is_in_sample(attachment_.welcome.rank, attachment_.block().launches(), rate);
}

CUresult Verifier::prepare(const Facts& facts, std::optional<Trial>& trial) {
  const Footprint& footprint = facts.footprint;
  if (!facts.can_repeat || !footprint.bounded || !footprint.deterministic) return CUDA_SUCCESS;
  Trial planned{.written = hulls_of(footprint.may_write)};
  RangeSet inputs;
  for (const Box& box :
       footprint.spares_its_inputs ? std::span<const Box>() : footprint.may_read_first)
    planned.written.for_each_inside(box.hull(), [&](DeviceRange part) { inputs.insert(part); });
  RangeSet to_keep = loose_part(planned.written, footprint);
  if (!to_keep.ranges().empty() && !facts.alone) return CUDA_SUCCESS;
  for (const DeviceRange& range : inputs.ranges()) to_keep.insert(range);
  const uint64_t budget_bytes = attachment_.settings().undo_bytes;
  if (size_bytes_of(to_keep) > budget_bytes) {
    to_keep = inputs;
    planned.repairs = false;
  }
  if (size_bytes_of(to_keep) > budget_bytes || !transfers_.may_wait_for(nullptr) ||
      work_.has_host_work())
    return CUDA_SUCCESS;

  REPRISE_TRY_CUDA(work_.drain());
  for (const DeviceRange& range : to_keep.ranges()) {
    Bytes& bytes = planned.kept.emplace_back(range.begin, range.size_bytes()).second;
    const CUresult copied = driver().cuMemcpyDtoH(bytes.data(), raw(range.begin), bytes.size());
    // The driver may refuse a copy of ours, as across two mappings.
    if (copied != CUDA_SUCCESS) return is_fault(copied) ? copied : CUDA_SUCCESS;
  }
  trial = std::move(planned);
  return CUDA_SUCCESS;
}

CUresult Verifier::hash(const Trial& trial, msg::ChunkHash& digest) {
  std::vector<msg::ChunkHash> parts;
  Bytes bytes;
  for (const DeviceRange& range : trial.written.ranges()) {
    for (uint64_t at = raw(range.begin); at < raw(range.end); at += bytes.size()) {
      bytes.resize(std::min<uint64_t>(kChunkBytes, raw(range.end) - at));
      REPRISE_TRY_CUDA(driver().cuMemcpyDtoH(bytes.data(), at, bytes.size()));
      parts.push_back(digest_of(bytes));
    }
  }
  digest = digest_of(std::as_bytes(std::span(parts)));
  return CUDA_SUCCESS;
}

CUresult Verifier::repeat(const Trial& trial, Issue issue, msg::ChunkHash& digest) {
  for (const auto& [start, bytes] : trial.kept)
    REPRISE_TRY_CUDA(driver().cuMemcpyHtoD(raw(start), bytes.data(), bytes.size()));
  REPRISE_TRY_CUDA(driver().cuCtxSynchronize());  // An upload may return before it is done.
  REPRISE_TRY_CUDA(issue());
  REPRISE_TRY_CUDA(driver().cuCtxSynchronize());
  return hash(trial, digest);
}

CUresult Verifier::check(const Trial& trial, Issue issue, bool& varies) {
  const uint64_t settlements = work_.settlements();
  if (const CUresult done = work_.drain(); done != CUDA_SUCCESS) {
    // The launch is in the log, so the caller must not issue it again. A replay goes unchecked.
    return is_fault(done) && work_.recover(done, settlements) ? CUDA_SUCCESS : done;
  }
  std::array<msg::ChunkHash, 3> digests;
  if (const CUresult read = hash(trial, digests[0]); read != CUDA_SUCCESS)
    return is_fault(read) ? read : CUDA_SUCCESS;
  // From here on a failure leaves the launch half done, whatever the error says.
  const auto repeated = [&](msg::ChunkHash& digest) {
    const CUresult result = repeat(trial, issue, digest);
    return result == CUDA_SUCCESS || is_fault(result) ? result : CUDA_ERROR_LAUNCH_FAILED;
  };
  REPRISE_TRY_CUDA(repeated(digests[1]));
  if (digests[0] != digests[1]) {
    REPRISE_TRY_CUDA(repeated(digests[2]));
    varies = digests[2] != digests[0] && digests[2] != digests[1];
    if (varies) return CUDA_SUCCESS;
    report(trial);
  }
  attachment_.block().verified_launches.add(1);
  return CUDA_SUCCESS;
}

void Verifier::report(const Trial& trial) {
  CUdevice device = 0;
  driver().cuCtxGetDevice(&device);
  const uint64_t launch = attachment_.block().launches() - 1;
  if (trial.repairs) attachment_.block().replayed_launches.add(1);
  const std::string uuid = driver().uuid_of(device);
  link_.decide({.kind = msg::FaultKind::kCorruption,
                .text = "a corrupt result on GPU " + uuid,
                .hardware = true,
                .replayable = trial.repairs,
                .first_suspect = launch,
                .last_suspect = launch,
                .region_launches = 1,
                .device = uuid});
}

}  // namespace reprise::interceptor
