// Driver API: launching kernels, and occupancy.

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "common/base/log.h"
#include "cpu_device/driver/module.h"
#include "cpu_device/driver/node_call.h"
#include "cpu_device/driver/recording.h"
#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

// What one launch may touch. It keeps alive all that it has handed out.
class LaunchMemory final : public exec::DeviceMemory {
 public:
  explicit LaunchMemory(int device) : device_(device) {}

  [[nodiscard]] std::optional<exec::MappedRange> find(DeviceAddress address) const override {
    const Lock lock(driver().mutex);
    const Range* range = driver().memory.range_at(raw(address));
    if (range == nullptr) return std::nullopt;
    const bool as_peer = range->origin == Range::Origin::kAlloc && range->context->peers[device_];
    if (!range->readers[device_] && !as_peer) return std::nullopt;
    if (std::find(held_.begin(), held_.end(), range->backing) == held_.end()) {
      held_.push_back(range->backing);
    }
    return exec::MappedRange{DeviceAddress{range->begin}, range->size_bytes,
                             range->backing->bytes().data(), range->writers[device_] || as_peer};
  }

 private:
  int device_;
  mutable std::vector<std::shared_ptr<Backing>> held_;
};

CUresult error_of(const exec::Outcome& outcome) {
  switch (outcome.fault) {
    case exec::Fault::kNone:
    case exec::Fault::kCancelled:  // By an earlier fault, which is the one to report.
      return CUDA_SUCCESS;
    case exec::Fault::kAssert:
      std::fprintf(stderr, "%s\n", outcome.detail.c_str());
      return CUDA_ERROR_ASSERT;
    default:
      break;
  }
  say("the CPU device stopped a kernel: {}", outcome.detail);
  if (outcome.fault == exec::Fault::kIllegalAddress) return CUDA_ERROR_ILLEGAL_ADDRESS;
  if (outcome.fault == exec::Fault::kMisalignedAddress) return CUDA_ERROR_MISALIGNED_ADDRESS;
  return CUDA_ERROR_LAUNCH_FAILED;
}

struct KernelWork {
  std::shared_ptr<const exec::Program> program;
  const exec::Kernel* kernel;
  int device;
  exec::Dim3 grid;
  exec::Dim3 block;
  uint32_t dynamic_shared_bytes;
  bool is_cooperative;
  Bytes arguments;

  CUresult operator()() const {
    const auto print = [](std::string_view text) {
      const Lock lock(driver().mutex);
      driver().printed += text;
    };
    const exec::Launch launch{
        grid, block, dynamic_shared_bytes, arguments, print, &driver().faulted, is_cooperative};
    if (is_recording()) {
      const Lock lock(driver().mutex);
      record_launch(*program, *kernel, launch, device);
    }
    return error_of(program->run(*kernel, launch, LaunchMemory(device)));
  }
};

// A launch takes a CUkernel in place of a CUfunction.
std::shared_ptr<Function> function_or_kernel(CUfunction handle) {
  auto kernel = driver().kernels.find(reinterpret_cast<CUkernel>(handle));
  return kernel ? kernel : driver().functions.find(handle);
}

CUresult check_shape(const KernelWork& work, const Function& function) {
  const auto within = [](uint64_t value, uint64_t limit) { return value >= 1 && value <= limit; };
  const auto& [x, y, z] = work.block;
  const bool fits =
      within(work.grid.x, kMaxGridWidth) && within(work.grid.y, kMaxGridHeightAndDepth) &&
      within(work.grid.z, kMaxGridHeightAndDepth) && within(x, kMaxBlockThreads) &&
      within(y, kMaxBlockThreads) && within(z, kMaxBlockDepth) &&
      within(x * y * z, work.kernel->max_threads) &&
      std::cmp_less_equal(work.dynamic_shared_bytes, function.dynamic_shared_limit_bytes());
  return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult copy_packed_arguments(void** extra, Bytes& arguments) {
  const void* buffer = nullptr;
  const size_t* size_bytes = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = extra[1];
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size_bytes = static_cast<const size_t*>(extra[1]);
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  if (buffer == nullptr || size_bytes == nullptr || *size_bytes < arguments.size()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  std::memcpy(arguments.data(), buffer, arguments.size());
  return CUDA_SUCCESS;
}

CUresult copy_arguments(const exec::Kernel& kernel, void** params, void** extra, Bytes& arguments) {
  if (kernel.params.empty()) return CUDA_SUCCESS;
  if ((params == nullptr) == (extra == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  arguments.resize(kernel.argument_bytes);
  if (extra != nullptr) return copy_packed_arguments(extra, arguments);
  for (const exec::Param& param : kernel.params) {
    if (*params == nullptr) return CUDA_ERROR_INVALID_VALUE;
    std::memcpy(arguments.data() + param.offset, *params++, param.size_bytes);
  }
  return CUDA_SUCCESS;
}

// Whether running the launch in stream order, with no more said, honours the attribute.
bool can_ignore(const CUlaunchAttribute& attribute) {
  switch (attribute.id) {
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return true;
    default:
      return false;
  }
}

int resident_blocks(const Function& function, int block_threads, uint64_t dynamic_shared_bytes) {
  if (std::cmp_greater(block_threads, function.kernel->max_threads) ||
      std::cmp_greater(dynamic_shared_bytes, function.dynamic_shared_limit_bytes())) {
    return 0;
  }
  const uint64_t shared_bytes = function.kernel->static_shared_bytes + dynamic_shared_bytes;
  return std::min<uint64_t>({kMultiprocessorBlocks,
                             kMultiprocessorThreads / round_up(block_threads, kWarpSize),
                             kMultiprocessorSharedBytes / std::max<uint64_t>(shared_bytes, 1)});
}

bool fits_at_once(const KernelWork& work, const Function& function) {
  const auto threads = static_cast<int>(work.block.x * work.block.y * work.block.z);
  return std::cmp_less_equal(
      uint64_t{work.grid.x} * work.grid.y * work.grid.z,
      kMultiprocessors * resident_blocks(function, threads, work.dynamic_shared_bytes));
}

std::shared_ptr<const NodeCall> as_node(const KernelWork& work, const Function* function) {
  KernelCall call;
  call.arguments = work.arguments;
  for (const exec::Param& param : work.kernel->params) {
    call.one_by_one.push_back(call.arguments.data() + param.offset);
  }
  call.launch = {driver().functions.handle_of(function),
                 work.grid.x,
                 work.grid.y,
                 work.grid.z,
                 work.block.x,
                 work.block.y,
                 work.block.z,
                 work.dynamic_shared_bytes,
                 call.one_by_one.data()};
  return std::make_shared<NodeCall>(NodeCall{std::move(call)});
}

CUresult launch(const CUlaunchConfig& c, bool is_cooperative, CUfunction handle, void** params,
                void** extra) {
  ENTER(kContext);
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(call.find_stream(c.hStream, stream));
  const auto either = function_or_kernel(handle);
  if (!either) return CUDA_ERROR_INVALID_HANDLE;
  Function* function = nullptr;
  RETURN_IF_FAILED(function_in(stream->context, *either, function));

  KernelWork work{.program = function->module->program,
                  .kernel = function->kernel,
                  .device = stream->context.device,
                  .grid = {c.gridDimX, c.gridDimY, c.gridDimZ},
                  .block = {c.blockDimX, c.blockDimY, c.blockDimZ},
                  .dynamic_shared_bytes = c.sharedMemBytes,
                  .is_cooperative = is_cooperative};
  RETURN_IF_FAILED(check_shape(work, *function));
  if (is_cooperative && !fits_at_once(work, *function))
    return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  RETURN_IF_FAILED(copy_arguments(*work.kernel, params, extra, work.arguments));
  // Few programs check a launch's result, and a kernel that silently did not run is the worst end.
  if (const exec::Outcome outcome = work.program->check(*work.kernel); !outcome.ok()) {
    say("the CPU device cannot run kernel {}: {}; run on a GPU (--device gpu)", work.kernel->name,
        outcome.detail);
    _exit(kOwnFailureStatus);
  }
  auto node = stream->captured ? as_node(work, function) : nullptr;
  stream->submit(call.lock(), {.work = std::move(work), .call = std::move(node)});
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** params, void** extra) {
  return launch({grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream}, false,
                function, params, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void** params) {
  return launch({grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream}, true,
                function, params, nullptr);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** params,
                          void** extra) {
  if (config == nullptr) return CUDA_ERROR_INVALID_VALUE;
  bool is_cooperative = false;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      is_cooperative = attribute.value.cooperative != 0;
    } else if (!can_ignore(attribute)) {
      unimplemented(fmt::format("launch attribute {}", static_cast<int>(attribute.id)).c_str());
    }
  }
  return launch(*config, is_cooperative, function, params, extra);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle,
                                                     int block_threads, size_t shared_bytes) {
  ENTER(kContext);
  const auto function = function_or_kernel(handle);
  if (!function) return CUDA_ERROR_INVALID_HANDLE;
  if (block_threads <= 0) return CUDA_ERROR_INVALID_VALUE;
  return give(blocks, resident_blocks(*function, block_threads, shared_bytes));
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction handle,
                                                              int block_threads,
                                                              size_t shared_bytes,
                                                              unsigned /*cache_flags*/) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, handle, block_threads, shared_bytes);
}

CUresult cuOccupancyMaxPotentialBlockSize(int* min_grid, int* block_threads, CUfunction handle,
                                          CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes,
                                          int limit) {
  RETURN_IF_FAILED(give(min_grid, 0));
  RETURN_IF_FAILED(give(block_threads, 0));
  const int largest = limit > 0 ? std::min(limit, kMaxBlockThreads) : kMaxBlockThreads;
  for (int threads = largest; threads > 0; threads = (threads - 1) / kWarpSize * kWarpSize) {
    int blocks = 0;
    RETURN_IF_FAILED(cuOccupancyMaxActiveBlocksPerMultiprocessor(
        &blocks, handle, threads,
        shared_bytes_for != nullptr ? shared_bytes_for(threads) : shared_bytes));
    if (blocks * kMultiprocessors * threads > *min_grid * *block_threads) {
      *min_grid = blocks * kMultiprocessors;
      *block_threads = threads;
    }
  }
  return CUDA_SUCCESS;
}
