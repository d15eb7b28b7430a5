// This process owns a slab, by the agent's own code. A child stands for the application.
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "agent/memory/device_memory.h"
#include "common/base/function_ref.h"
#include "common/base/random.h"
#include "common/device/kernels.h"
#include "common/protocol/channel.h"
#include "coordinator/probes/program/experiments.h"
#include "coordinator/probes/program/gpu.h"

namespace reprise::probe {
namespace {

constexpr uint64_t kGranuleBytes = 2 * kMiB;
constexpr uint64_t kSlabId = 1;

// The child's first byte says what a message is.
constexpr char kWantSlab = 's';
constexpr char kSucceeded = 'y';
constexpr char kFailed = 'n';

// The child's mapping of the slab.
class Borrower {
 public:
  Borrower(const Gpu& gpu, const Channel& owner, uint64_t size_bytes)
      : driver_(gpu.driver), owner_(owner), size_bytes_(size_bytes) {}

  [[nodiscard]] CUdeviceptr address() const { return address_; }

  Status map() {
    if (address_ == 0) REPRISE_CALL(driver_, cuMemAddressReserve, &address_, size_bytes_, 0, 0, 0);
    REPRISE_TRY(owner_.send(bytes_of(kWantSlab + std::to_string(size_bytes_))));
    const Channel::Message answer = REPRISE_TRY(owner_.receive());
    return driver_.check(map_shared(driver_, answer.fds.at(0).get(), address_, size_bytes_, 0),
                         "cannot map the agent's memory");
  }
  Status unmap() {
    REPRISE_CALL(driver_, cuCtxSynchronize);
    REPRISE_CALL(driver_, cuMemUnmap, address_, size_bytes_);
    return {};
  }

 private:
  const Driver& driver_;
  const Channel& owner_;
  uint64_t size_bytes_;
  CUdeviceptr address_ = 0;
};

using Application = FunctionRef<Outcome(const Gpu&, const Channel&)>;

Status play_application(const std::string& name, Application application) {
  const Channel owner = REPRISE_TRY(Channel::connect(name));
  const Result<Gpu> gpu = Gpu::open();
  const Outcome outcome = gpu ? application(*gpu, owner) : gpu.error();
  return owner.send(bytes_of(outcome ? kSucceeded + *outcome : kFailed + outcome.error().text()));
}

Outcome serve(const Channel& child, DeviceMemory& memory) {
  for (bool create = true;; create = false) {
    const Result<Channel::Message> message = child.receive();
    if (!message) return Error{"the process that used the device has crashed"};
    const std::string text(text_of(message->bytes));
    if (text.at(0) == kSucceeded) return text.substr(1);
    if (text.at(0) == kFailed) return Error{text.substr(1)};
    const Result<Fd> slab = memory.open({kSlabId, 0, std::stoull(text.substr(1))}, create);
    if (!slab) return slab.error().within("the agent");
    const int fd = slab->get();
    REPRISE_TRY(child.send(bytes_of("."), std::span(&fd, 1)));
  }
}

// Once the application has ended, the owner must find its words as they are after `steps`.
Outcome share(Application application, uint32_t steps) {
  const std::string name = fmt::format("reprise-probe-{:016x}", random_u64());
  const Fd listener = REPRISE_TRY(Channel::listen(name));
  const pid_t child = fork();
  if (child < 0) return errno_error("cannot fork");
  if (child == 0) _exit(play_application(name, application) ? 0 : 1);

  DeviceMemory memory;
  (void)wait_readable(listener.get(), Clock::now() + std::chrono::minutes(1));
  std::string seen = REPRISE_TRY(serve(REPRISE_TRY(Channel::accept(listener.get())), memory));
  waitpid(child, nullptr, 0);
  std::vector<uint32_t> words(kWords);
  const DeviceChunk chunk{.slab = kSlabId, .size_bytes = kWordsBytes};
  const DeviceMemory::Copy copy{&chunk, reinterpret_cast<std::byte*>(words.data())};
  const Status read = memory.copy_out({&copy, 1});
  if (!read) return read.error().within("the agent");
  if (words != words_after(steps))
    return Error{"the agent does not see what the application wrote"};
  return seen;
}

Status begin_with(const Gpu& gpu, Borrower& slab) {
  REPRISE_TRY(slab.map());
  REPRISE_TRY(gpu.fill(slab.address()));
  REPRISE_TRY(gpu.step(slab.address()));
  return gpu.expect(slab.address(), 1);
}

}  // namespace

Outcome open_second_context() {
  return share(
      [](const Gpu& gpu, const Channel& owner) -> Outcome {
        Borrower slab(gpu, owner, kGranuleBytes);
        REPRISE_TRY(begin_with(gpu, slab));
        return std::string("the agent gets a context beside the application's, and shares memory");
      },
      1);
}

Outcome cycle_with_agent_memory(uint64_t most_bytes) {
  return share(
      [most_bytes](const Gpu& gpu, const Channel& owner) -> Outcome {
        const double empty_seconds = REPRISE_TRY(gpu.cycle());
        size_t free_bytes = 0;
        size_t total_bytes = 0;
        REPRISE_CALL(gpu.driver, cuMemGetInfo, &free_bytes, &total_bytes);
        const uint64_t size_bytes = round_up(std::min(most_bytes, free_bytes / 3), kGranuleBytes);
        Borrower slab(gpu, owner, size_bytes);
        REPRISE_TRY(begin_with(gpu, slab));

        const Deadline start = Clock::now();
        REPRISE_TRY(slab.unmap());
        REPRISE_TRY(gpu.cycle());
        if (Status again = slab.map(); !again) return again.error().within("after a restore");
        const std::chrono::duration<double> taken = Clock::now() - start;
        REPRISE_TRY(gpu.step(slab.address()));
        REPRISE_TRY(gpu.expect(slab.address(), 2));
        return fmt::format(
            "a checkpoint and a restore take {:.2f} s with none, {:.2f} s with {:.3g} GB",
            empty_seconds, taken.count(), static_cast<double>(size_bytes) / 1e9);
      },
      2);
}

Outcome read_after_fault() {
  return share(
      [](const Gpu& gpu, const Channel& owner) -> Outcome {
        Borrower slab(gpu, owner, kGranuleBytes);
        REPRISE_TRY(begin_with(gpu, slab));
        REPRISE_TRY(gpu.step(sizeof(uint32_t)));
        const CUresult fault = gpu.driver.cuCtxSynchronize();
        if (fault == CUDA_SUCCESS) return Error{"a wild store was not reported"};
        return "the agent reads its memory after " + gpu.driver.name_of(fault);
      },
      1);
}

}  // namespace reprise::probe
