#include "agent/memory/chunk_hasher.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>

#include "common/device/hash.h"

namespace reprise {
namespace {

constexpr size_t kBatchChunks = 1024;
constexpr size_t kDigestBytes = kBatchChunks * kLeavesPerChunk * sizeof(msg::ChunkHash);
constexpr size_t kScratchBytes = kDigestBytes + kBatchChunks * sizeof(HashInput);

// Less than this takes the host a few milliseconds: no more than loading the kernel would.
constexpr uint64_t kLargeBytes = 32 * kMiB;
constexpr size_t kSampleChunks = 16;
// Longer than a launch takes on any device whose kernel could win.
constexpr auto kHopeless = std::chrono::microseconds(500);

uint64_t size_bytes_of(std::span<const HashInput> chunks) {
  uint64_t total = 0;
  for (const HashInput& chunk : chunks) total += chunk.size_bytes;
  return total;
}

size_t host_threads(uint64_t size_bytes) {
  cpu_set_t cpus;
  if (size_bytes < kLargeBytes || sched_getaffinity(0, sizeof cpus, &cpus) != 0) return 1;
  return std::min(CPU_COUNT(&cpus), 4);
}

// The shorter of two runs: the first also pays for setting up.
template <typename Run>
Result<Clock::duration> time_of(const Run& run) {
  Clock::duration best = Clock::duration::max();
  for (int i = 0; i < 2; ++i) {
    const Clock::time_point start = Clock::now();
    REPRISE_TRY(run());
    best = std::min(best, Clock::now() - start);
  }
  return best;
}

}  // namespace

ChunkHasher::~ChunkHasher() {
  const Driver& driver = device_.enter();
  for (const Lane& lane : lanes_) driver.cuStreamDestroy(lane.stream);
  if (scratch_ != 0) driver.cuMemFree(scratch_);
  if (module_) driver.cuModuleUnload(module_);
}

Result<std::vector<msg::ChunkHash>> ChunkHasher::hash(Chunks chunks, HashMethod method) {
  if (method == HashMethod::kFaster) method = REPRISE_TRY(choose(chunks));
  std::vector<msg::ChunkHash> hashes(chunks.size());
  REPRISE_TRY(method == HashMethod::kKernel ? on_device(chunks, hashes.data())
                                            : on_host(chunks, hashes.data()));
  return hashes;
}

Result<HashMethod> ChunkHasher::choose(Chunks chunks) {
  if (faster_) return *faster_;
  if (size_bytes_of(chunks) < kLargeBytes) return HashMethod::kHost;
  std::vector<HashInput> sample(std::min(kSampleChunks, chunks.size()));
  std::partial_sort_copy(chunks.begin(), chunks.end(), sample.begin(), sample.end(),
                         [](HashInput a, HashInput b) { return a.size_bytes > b.size_bytes; });
  // The host can still do it where the device has no room for the kernel, or cannot compile it.
  faster_ = load_kernel() ? REPRISE_TRY(race(sample)) : HashMethod::kHost;
  return *faster_;
}

Result<HashMethod> ChunkHasher::race(Chunks sample) {
  // One chunk leaves a GPU nearly idle, so it can only rule the kernel out.
  for (const Chunks heat : {sample.first(1), sample}) {
    std::vector<msg::ChunkHash> by_host(heat.size());
    std::vector<msg::ChunkHash> by_kernel(heat.size());
    const auto host = REPRISE_TRY(time_of([&] { return on_host(heat, by_host.data()); }));
    const auto kernel = REPRISE_TRY(time_of([&] { return on_device(heat, by_kernel.data()); }));
    if (by_host != by_kernel) {
      return Error{"the device and the host hash the same memory differently",
                   "check the device's health"};
    }
    if (kernel > host && (kernel > kHopeless || heat.size() == sample.size())) {
      return HashMethod::kHost;
    }
  }
  return HashMethod::kKernel;
}

Status ChunkHasher::add_lane() {
  Lane lane{.buffer = REPRISE_TRY(pin(device_, kChunkBytes))};
  const Driver& driver = device_.enter();
  REPRISE_TRY(driver.check(driver.cuStreamCreate(&lane.stream, CU_STREAM_NON_BLOCKING),
                           "cannot make a stream"));
  lanes_.push_back(std::move(lane));
  return {};
}

Status ChunkHasher::on_host(Chunks chunks, msg::ChunkHash* hashes) {
  const size_t threads = host_threads(size_bytes_of(chunks));
  while (lanes_.size() < threads) REPRISE_TRY(add_lane());
  std::atomic<size_t> next = 0;
  const auto work = [&](size_t thread) -> Status {
    const Driver& driver = device_.enter();
    const auto& [buffer, stream] = lanes_[thread];
    for (size_t i = next++; i < chunks.size(); i = next++) {
      const auto [address, size_bytes] = chunks[i];
      CUresult result = driver.cuMemcpyDtoHAsync(buffer.get(), address, size_bytes, stream);
      if (result == CUDA_SUCCESS) result = driver.cuStreamSynchronize(stream);
      REPRISE_TRY(driver.check(result, "cannot read device memory"));
      hashes[i] = hash_chunk({buffer.get(), size_bytes});
    }
    return {};
  };
  std::vector<std::future<Status>> helpers;
  for (size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work, i));
  REPRISE_TRY(work(0));
  for (std::future<Status>& helper : helpers) REPRISE_TRY(helper.get());
  return {};
}

Status ChunkHasher::load_kernel() {
  const Driver& driver = device_.enter();
  const auto check = [&](CUresult result) {
    return driver.check(result, "cannot load the hash kernel");
  };
  if (!module_) REPRISE_TRY(check(driver.cuModuleLoadData(&module_, kernels_ptx())));
  if (!kernel_) REPRISE_TRY(check(driver.cuModuleGetFunction(&kernel_, module_, kHashKernel)));
  if (scratch_ == 0) REPRISE_TRY(check(driver.cuMemAlloc(&scratch_, kScratchBytes)));
  return {};
}

Status ChunkHasher::on_device(Chunks chunks, msg::ChunkHash* hashes) {
  REPRISE_TRY(load_kernel());
  const Driver& driver = device_.enter();
  const auto check = [&](CUresult result) {
    return driver.check(result, "cannot hash on the device");
  };
  CUdeviceptr inputs = scratch_ + kDigestBytes;
  std::array<void*, 2> arguments = {&inputs, &scratch_};
  std::vector<msg::ChunkHash> digests;
  for (size_t first = 0; first < chunks.size(); first += kBatchChunks) {
    const Chunks batch = chunks.subspan(first, std::min(kBatchChunks, chunks.size() - first));
    digests.resize(batch.size() * kLeavesPerChunk);
    REPRISE_TRY(check(driver.cuMemcpyHtoD(inputs, batch.data(), batch.size_bytes())));
    REPRISE_TRY(check(driver.cuLaunchKernel(kernel_, batch.size(), 1, 1, kHashThreads, 1, 1, 0,
                                            nullptr, arguments.data(), nullptr)));
    REPRISE_TRY(
        check(driver.cuMemcpyDtoH(digests.data(), scratch_, std::span(digests).size_bytes())));
    for (size_t i = 0; i < batch.size(); ++i) {
      hashes[first + i] = hash_of_leaves(&digests[i * kLeavesPerChunk], batch[i].size_bytes);
    }
  }
  return {};
}

}  // namespace reprise
