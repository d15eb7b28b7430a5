// Runs the kernels of one PTX module on the calling thread.
//
// A launch gives the same result every time. No kernel can touch host memory other than what
// DeviceMemory hands out: a bad access ends the launch with a fault. Once placed, a Program may
// run launches from several threads at once.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/binary/ptx.h"
#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::exec {

// Device addresses [begin, begin + size_bytes), which the host reaches at `host`.
struct MappedRange {
  DeviceAddress begin{};
  uint64_t size_bytes = 0;
  std::byte* host = nullptr;  // Aligned as `begin` is, up to 16 bytes.
  bool writable = true;
};

// Implemented by the driver. Device addresses must be below 2^55: the executor puts shared and
// local memory above.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  // The mapping that holds `address`. Answers are cached, and must stay true until the launch ends.
  [[nodiscard]] virtual std::optional<MappedRange> find(DeviceAddress address) const = 0;
};

// A .global or .const variable, for which the driver allocates device memory.
struct ModuleVariable {
  std::string name;
  uint64_t size_bytes = 0;
  uint32_t alignment = 1;
  bool is_managed = false;
};

struct Param {
  uint32_t offset = 0;
  uint32_t size_bytes = 0;
};

struct Kernel {
  std::string name;
  std::vector<Param> params;
  uint32_t argument_bytes = 0;  // The end of the last parameter.
  uint32_t static_shared_bytes = 0;
  uint32_t max_threads = 1024;  // Per block.
  unsigned arch = 0;            // 75 for ".target sm_75".
  uint32_t function_index = 0;  // In the PTX module.
};

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;
};

class Recorder;

// The driver checks the sizes against its device's limits first.
struct Launch {
  Dim3 grid;
  Dim3 block;
  uint32_t dynamic_shared_bytes = 0;
  ByteView arguments;  // At least Kernel::argument_bytes.
  // Takes the text of each printf. Without it the text is dropped.
  std::function<void(std::string_view)> print;
  // If given, the launch ends as kCancelled soon after this becomes true.
  const std::atomic<bool>* cancel = nullptr;
  // All its blocks are then resident at once, and may wait for each other.
  bool is_cooperative = false;
  Recorder* recorder = nullptr;  // Set only by oracle.h.
};

enum class Fault {
  kNone,
  kIllegalAddress,  // Also a stack overflow, and a call through a bad pointer.
  kMisalignedAddress,
  kAssert,
  kTrap,         // Also a barrier that can never complete.
  kUnsupported,  // Nothing has run.
  kCancelled,
};

struct [[nodiscard]] Outcome {
  Fault fault = Fault::kNone;
  // What happened and where. For kAssert, the line that CUDA prints on stderr.
  std::string detail;

  [[nodiscard]] bool ok() const { return fault == Fault::kNone; }
};

// Which of the host's instructions to use. The results are the same.
enum class HostInstructions { kFastest, kBaseline };

class Program {
 public:
  // An instruction is not decoded until a kernel that can reach it is checked or run.
  static Result<std::unique_ptr<Program>> load(ptx::Module module,
                                               HostInstructions host = HostInstructions::kFastest);
  ~Program();

  [[nodiscard]] const std::vector<ModuleVariable>& variables() const;
  // Tells where each of variables() lives; once, before the first check or launch. Returns the
  // bytes that each must start with, which may be fewer than its size: the rest must be zero.
  [[nodiscard]] std::vector<Bytes> place_variables(const std::vector<DeviceAddress>& addresses);

  [[nodiscard]] const std::vector<Kernel>& kernels() const;
  // Null if there is none. Lives as long as the program.
  [[nodiscard]] const Kernel* find_kernel(std::string_view name) const;

  // kUnsupported, naming the instruction, if run() would say so. Cheap after the first call.
  Outcome check(const Kernel& kernel) const;
  Outcome run(const Kernel& kernel, const Launch& launch, const DeviceMemory& memory) const;

 private:
  struct State;
  explicit Program(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace reprise::exec
