#include "interceptor/device/injector.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>

#include "common/device/kernels.h"
#include "common/protocol/counted_call.h"

namespace reprise::interceptor {
namespace {

using Kind = msg::InjectionKind;

constexpr size_t kPieceBytes = 64;

Result<Bytes> download(DeviceRange range) {
  Bytes bytes(range.size_bytes());
  REPRISE_TRY(driver().check(driver().cuMemcpyDtoH(bytes.data(), raw(range.begin), bytes.size()),
                             "cannot download"));
  return bytes;
}

Result<std::map<DeviceAddress, Bytes>> download_all(Injector::Reach reach) {
  std::vector<DeviceRange> ranges;
  reach(ranges);
  std::map<DeviceAddress, Bytes> contents;
  for (const DeviceRange& range : ranges) {
    if (!contents.contains(range.begin)) contents[range.begin] = REPRISE_TRY(download(range));
  }
  return contents;
}

// Undoes the first piece that changed, so that there is always damage, and half of the others.
Status undo_some(DeviceAddress start, const Bytes& before, uint64_t seed) {
  Bytes now = REPRISE_TRY(download({start, start + before.size()}));
  bool undone = false;
  for (size_t at = 0; at < now.size(); at += kPieceBytes) {
    const size_t size = std::min(kPieceBytes, now.size() - at);
    if (std::memcmp(&now[at], &before[at], size) == 0) continue;
    if (!std::exchange(undone, true) || derive_key(seed, at) % 2 == 0) {
      std::memcpy(&now[at], &before[at], size);
    }
  }
  if (!undone) return {};
  return driver().check(driver().cuMemcpyHtoD(raw(start), now.data(), now.size()), "cannot upload");
}

// Flips a bit of a byte that has changed. False if none has.
Result<bool> flip_one(DeviceAddress start, const Bytes& before, uint64_t seed) {
  const Bytes now = REPRISE_TRY(download({start, start + before.size()}));
  const size_t first = derive_key(seed, 0) % now.size();
  for (size_t step = 0; step < now.size(); ++step) {
    const size_t at = (first + step) % now.size();
    if (now[at] == before[at]) continue;
    const std::byte flipped = now[at] ^ std::byte{1} << derive_key(seed, 1) % 8;
    REPRISE_TRY(
        driver().check(driver().cuMemcpyHtoD(raw(start) + at, &flipped, 1), "cannot upload"));
    return true;
  }
  return false;
}

// Runs the launch alone, and then shows `damage` what each of its allocations held before.
CUresult spoil(Injector::Reach reach, Issue issue,
               FunctionRef<void(DeviceAddress, const Bytes&)> damage) {
  REPRISE_TRY_CUDA(driver().cuCtxSynchronize());
  const auto before = download_all(reach);
  REPRISE_TRY_CUDA(issue());
  // A real fault from here on is sticky, and the next wait reports it in place of ours.
  if (!before || driver().cuCtxSynchronize() != CUDA_SUCCESS) return CUDA_SUCCESS;
  for (const auto& [start, bytes] : *before) damage(start, bytes);
  driver().cuCtxSynchronize();
  return CUDA_SUCCESS;
}

CUresult store_wildly(CUstream stream) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  REPRISE_TRY_CUDA(driver().cuModuleLoadData(&module, kernels_ptx()));
  REPRISE_TRY_CUDA(driver().cuModuleGetFunction(&function, module, kWildStoreKernel));
  CUdeviceptr nowhere = sizeof(int);
  void* argument = &nowhere;
  return driver().cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, &argument, nullptr);
}

}  // namespace

void Injector::expect(std::vector<msg::Injection> injections) {
  const std::lock_guard lock(mutex_);
  pending_ = std::move(injections);
  update_earliest();
}

void Injector::arm(const msg::Injection& injection) {
  const std::lock_guard lock(mutex_);
  pending_.push_back(injection);
  update_earliest();
}

void Injector::update_earliest() {
  uint64_t earliest = UINT64_MAX;
  for (const msg::Injection& injection : pending_) {
    earliest = std::min(earliest, injection.launch);
    if (injection.kind == Kind::kKernel) cuts_launches_ = true;
    if (injection.kind == Kind::kCorrupt) corrupts_ = true;
  }
  earliest_ = earliest;
}

std::vector<msg::Injection>::iterator Injector::find_due(Kind kind, uint64_t launch,
                                                         bool is_verified) {
  return std::ranges::find_if(pending_, [&](const msg::Injection& one) {
    return one.kind == kind && one.launch <= launch && (is_verified || !one.awaits_check);
  });
}

bool Injector::is_due(Kind kind, uint64_t launch, bool is_verified) {
  const std::lock_guard lock(mutex_);
  return find_due(kind, launch, is_verified) != pending_.end();
}

bool Injector::take(Kind kind, uint64_t launch, bool is_verified) {
  const std::lock_guard lock(mutex_);
  const auto due = find_due(kind, launch, is_verified);
  if (due == pending_.end()) return false;
  link_.send(msg::Fired{due->id});
  pending_.erase(due);
  update_earliest();
  return true;
}

CUresult Injector::launch(uint64_t launch, CUstream stream, Reach reach, Issue issue,
                          bool is_verified) {
  if (!is_near(launch)) return issue();
  // The coordinator does the rest of the first four.
  (void)take(Kind::kDiskFull, launch);
  (void)take(Kind::kCoordinator, launch);
  if (take(Kind::kGpuLost, launch) || take(Kind::kNode, launch)) wait_to_be_killed();
  if (take(Kind::kKill, launch)) kill(getpid(), SIGKILL);
  if (take(Kind::kHang, launch)) kill(getpid(), SIGSTOP);
  if (take(Kind::kSticky, launch)) REPRISE_TRY_CUDA(store_wildly(stream));
  // The rest wait for the whole device. Where that is unsafe, they are left to a later launch.
  if (!is_near(launch) || !transfers_.may_wait_for(nullptr)) return issue();
  if (take(Kind::kKernel, launch)) {
    has_cut_a_launch_ = true;
    REPRISE_TRY_CUDA(spoil(reach, issue, [&](DeviceAddress start, const Bytes& before) {
      (void)undo_some(start, before, launch);
    }));
    error_owed_ = true;
    return CUDA_SUCCESS;
  }
  // So is a corruption, if this launch changes nothing.
  if (!is_due(Kind::kCorrupt, launch, is_verified)) return issue();
  bool flipped = false;
  return spoil(reach, issue, [&](DeviceAddress start, const Bytes& before) {
    const Result<bool> done = flipped ? false : flip_one(start, before, launch);
    if (done && *done) flipped = take(Kind::kCorrupt, launch, is_verified);
  });
}

CUresult Injector::after_wait(CUresult result) {
  const bool owed = result == CUDA_SUCCESS && error_owed_.load() && error_owed_.exchange(false);
  return owed ? CUDA_ERROR_LAUNCH_TIMEOUT : result;
}

}  // namespace reprise::interceptor
