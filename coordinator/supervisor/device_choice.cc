#include "coordinator/supervisor/device_choice.h"

#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "analysis/binary/elf.h"
#include "common/base/environment.h"
#include "common/base/fd.h"
#include "common/base/install_prefix.h"
#include "common/base/log.h"
#include "common/protocol/runtime_mark.h"

namespace reprise {
namespace {

constexpr std::chrono::seconds kProbeLimit{120};
constexpr const char* kNvtxLibrary = "NVTX_INJECTION64_PATH";

// The number of GPUs, or why there are none.
std::string look_for_gpu() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) return "there is no libcuda.so.1";
  if (dlsym(driver, "reprise_cpu_device_link") != nullptr)
    return "libcuda.so.1 is the CPU device's";
  const auto init = reinterpret_cast<decltype(&cuInit)>(dlsym(driver, "cuInit"));
  const auto count =
      reinterpret_cast<decltype(&cuDeviceGetCount)>(dlsym(driver, "cuDeviceGetCount"));
  if (init == nullptr || count == nullptr) return "libcuda.so.1 is not a driver";
  if (const CUresult result = init(0); result != CUDA_SUCCESS) {
    return fmt::format("cuInit fails with error {}", static_cast<int>(result));
  }
  int devices = 0;
  if (count(&devices) != CUDA_SUCCESS || devices == 0) return "the driver shows no device";
  return std::to_string(devices);
}

// In a child, since a process that has initialised the driver must not fork.
Result<uint32_t> probe_gpu() {
  Pipe pipe = REPRISE_TRY(make_pipe());
  const pid_t child = fork();
  if (child < 0) return errno_error("cannot fork");
  if (child == 0) _exit(write_all(pipe.write_end.get(), bytes_of(look_for_gpu())) ? 0 : 1);
  pipe.write_end.reset();
  std::string answer(256, '\0');
  const ssize_t size = wait_readable(pipe.read_end.get(), Clock::now() + kProbeLimit)
                           ? read(pipe.read_end.get(), answer.data(), answer.size())
                           : 0;
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  if (size <= 0) return Error{"the driver crashes or does not answer"};
  answer.resize(size);
  if (const uint32_t devices = std::atoi(answer.c_str())) return devices;
  return Error{answer};
}

// NAME=first:...:whatever the user has in NAME.
std::string prepended(const char* name, std::vector<std::string> paths) {
  if (const char* own = std::getenv(name); own != nullptr && *own != '\0') paths.emplace_back(own);
  return fmt::format("{}={}", name, fmt::join(paths, ":"));
}

Result<DeviceChoice> cpu_device(const std::string& program, uint32_t ranks) {
  if (binary::is_elf_file(program)) {
    if (const Result<bool> is_static = binary::has_static_cuda_runtime(program);
        is_static && *is_static) {
      return Error{program +
                       " has the CUDA runtime linked statically, which the CPU device cannot "
                       "replace",
                   "build it with `nvcc -cudart shared`, or run it on a GPU"};
    }
  }
  // Preloaded as well, since a program's RPATH comes before LD_LIBRARY_PATH.
  DeviceChoice choice{.name = "cpu",
                      .folder = "cpu_device",
                      .libraries = {"libcudart.so.13", "libnccl.so.2", "libcuda.so.1"}};
  const std::string folder = fmt::format("{}/{}", kRuntimeFolder, choice.folder);
  const std::string path = REPRISE_TRY(installed_part(folder));
  for (const std::string& library : choice.libraries)
    REPRISE_TRY(installed_part(fmt::format("{}/{}", folder, library)));
  if (path.find_first_of(":;") != std::string::npos) {
    return Error{"LD_LIBRARY_PATH cannot hold " + path,
                 "move Reprise to a path without colons or semicolons"};
  }
  choice.environment = {prepended("LD_LIBRARY_PATH", {path})};
  // Unless the user has laid the devices out, each rank gets one, whatever GPUs were hidden. Our
  // own environment is changed, so that probes and their jobs see the same.
  if (std::getenv("REPRISE_CPU_DEVICES") == nullptr) {
    setenv("REPRISE_CPU_DEVICES", std::to_string(ranks).c_str(), 1);
    unsetenv(kVisibleDevices);
  }
  const std::string visible = visible_devices();
  choice.devices = visible.empty() ? std::atoi(std::getenv("REPRISE_CPU_DEVICES"))
                                   : std::ranges::count(visible, ',') + 1;
  return choice;
}

}  // namespace

std::string visible_devices() { return variable(kVisibleDevices); }

uint32_t count_gpus(const std::string& wanted) {
  if (wanted == "cpu") return 0;
  const Result<uint32_t> gpus = probe_gpu();
  return gpus ? *gpus : 0;
}

Result<DeviceChoice> choose_device(const std::string& wanted, const std::string& program,
                                   uint32_t ranks, bool quietly) {
  if (wanted != "cpu") {
    const Result<uint32_t> gpu = probe_gpu();
    if (gpu) return DeviceChoice{.name = "gpu", .devices = *gpu, .may_have_cupti = true};
    if (wanted == "gpu") {
      return Error{"--device gpu: no GPU found: " + gpu.error().cause,
                   "check the driver with nvidia-smi, or use --device cpu"};
    }
    if (!quietly) say("no GPU found ({}): running on the CPU device", gpu.error().cause);
  }
  return cpu_device(program, ranks);
}

std::vector<std::string> protected_environment(const DeviceChoice& device) {
  // NCCL never closes an InfiniBand adapter, even for a job on one host.
  std::vector<std::string> settings = {"NCCL_NVLS_ENABLE=0",    "NCCL_CUMEM_HOST_ENABLE=0",
                                       "NCCL_GRAPH_REGISTER=0", "NCCL_RAS_ENABLE=0",
                                       "NCCL_IB_DISABLE=1",     "NCCL_NET_PLUGIN=none",
                                       "NCCL_GDRCOPY_ENABLE=0", "NCCL_COMM_BLOCKING=1"};
  if (device.name == "gpu")
    say("setting {}, so that NCCL can be checkpointed", fmt::join(settings, " "));
  std::vector<std::string> preloads{fmt::format("{}{}", kRuntimeMark, kInterceptor)};
  // Another profiler keeps its ranges.
  if (std::getenv(kNvtxLibrary) == nullptr)
    settings.push_back(fmt::format("{}={}", kNvtxLibrary, preloads.front()));
  const std::string folder = fmt::format("{}/{}", kRuntimeMark, device.folder);
  for (const std::string& library : device.libraries)
    preloads.push_back(fmt::format("{}/{}", folder, library));
  if (!device.folder.empty()) settings.push_back(prepended("LD_LIBRARY_PATH", {folder}));
  settings.push_back(prepended("LD_PRELOAD", preloads));
  return settings;
}

Result<std::vector<std::string>> unprotected_environment(const DeviceChoice& device,
                                                         const std::string& scratch) {
  if (device.libraries.empty()) return std::vector<std::string>();
  std::string folder =
      REPRISE_TRY(installed_part(fmt::format("{}/{}/", kRuntimeFolder, device.folder)));
  if (!suits_the_loader(folder)) {
    // Failing a link, a bare name is looked up in LD_LIBRARY_PATH, which can hold a space.
    const std::string link = scratch + "/device";
    folder = !scratch.empty() && symlink(folder.c_str(), link.c_str()) == 0 ? link + "/" : "";
  }
  std::vector<std::string> preloads = device.libraries;
  for (std::string& library : preloads) library.insert(0, folder);
  return std::vector{prepended("LD_PRELOAD", preloads)};
}

}  // namespace reprise
