#include "interceptor/device/kernels.h"

#include <cstring>

namespace reprise::interceptor {
namespace {

// False if the driver is too old to say.
bool read_parameters(CUfunction function, bool is_library_kernel,
                     std::vector<Kernel::Parameter>& parameters) {
  for (Kernel::Parameter next;; parameters.push_back(next)) {
    const size_t index = parameters.size();
    const CUresult result =
        is_library_kernel
            ? driver().cuKernelGetParamInfo(as_kernel(function), index, &next.offset,
                                            &next.size_bytes)
            : driver().cuFuncGetParamInfo(function, index, &next.offset, &next.size_bytes);
    if (result != CUDA_SUCCESS) return result == CUDA_ERROR_INVALID_VALUE;
  }
}

// The target of the PTX that the code which really runs was compiled from, or 0.
int ptx_target(CUfunction function, bool is_library_kernel) {
  int target = 0;
  CUdevice device = 0;
  if (!is_library_kernel) {
    driver().cuFuncGetAttribute(&target, CU_FUNC_ATTRIBUTE_PTX_VERSION, function);
  } else if (driver().cuCtxGetDevice(&device) == CUDA_SUCCESS) {
    driver().cuKernelGetAttribute(&target, CU_FUNC_ATTRIBUTE_PTX_VERSION, as_kernel(function),
                                  device);
  }
  return target;
}

Result<Fd> as_memory_file(ByteView bytes) {
  Fd fd = REPRISE_TRY(make_memory_file("module", 0));
  REPRISE_TRY(write_all(fd.get(), bytes));
  return fd;
}

void give_summary(Kernel& kernel, KernelSummary summary) {
  kernel.request = 0;
  kernel.atomics = summary.atomics;
  kernel.operations = OperationCounter(std::move(summary.arithmetic));
  kernel.evaluator = LaunchEvaluator(std::move(summary));
  kernel.names_variables = !kernel.evaluator.symbols().empty();
}

CUresult bind_in_current_context(Kernel& kernel) {
  CUfunction function = kernel.function;
  if (kernel.origin.is_library_kernel) {
    REPRISE_TRY_CUDA(REPRISE_CUDA(cuKernelGetFunction)(&function, as_kernel(kernel.function)));
  }
  CUmodule module = nullptr;
  REPRISE_TRY_CUDA(REPRISE_CUDA(cuFuncGetModule)(&module, function));
  kernel.variables.clear();
  for (const std::string& name : kernel.evaluator.symbols()) {
    CUdeviceptr start = 0;
    size_t size_bytes = 0;
    const CUresult found =
        REPRISE_CUDA(cuModuleGetGlobal)(&start, &size_bytes, module, name.c_str());
    // As for one that the compiler dropped. A launch that may reach it is unknown.
    if (found == CUDA_ERROR_NOT_FOUND) continue;
    REPRISE_TRY_CUDA(found);
    kernel.variables.push_back({DeviceAddress{start}, DeviceAddress{start + size_bytes}});
    kernel.evaluator.bind(name, kernel.variables.back());
  }
  return CUDA_SUCCESS;
}

}  // namespace

void Kernel::add_reachable(ByteView arguments, const AllocationMap& allocations,
                           std::vector<DeviceRange>& ranges) const {
  ranges.insert(ranges.end(), variables.begin(), variables.end());
  for (DeviceAddress word{}; arguments.size() >= sizeof word;
       arguments = arguments.subspan(sizeof word)) {
    std::memcpy(&word, arguments.data(), sizeof word);
    if (const std::optional<DeviceRange> range = allocations.find(word)) ranges.push_back(*range);
  }
}

ByteView Kernel::pack(void** one_by_one, void** extra, Bytes& scratch) const {
  if (one_by_one != nullptr && !parameters.empty()) {
    scratch.assign(parameters.back().offset + parameters.back().size_bytes, std::byte{0});
    for (const Parameter& parameter : parameters) {
      std::memcpy(&scratch[parameter.offset], *one_by_one++, parameter.size_bytes);
    }
    return scratch;
  }
  const std::byte* start = nullptr;
  size_t size_bytes = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) start = static_cast<std::byte*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size_bytes = *static_cast<size_t*>(extra[1]);
  }
  return {start, start == nullptr ? 0 : size_bytes};
}

void Kernels::add_module(Handle module, const void* image, bool embedded) {
  remove_module(module);
  modules_.add(module, image, embedded);
}

void Kernels::add_module_file(Handle module, const char* path) {
  remove_module(module);
  modules_.add_file(module, path);
}

void Kernels::derive(Handle handle, Handle parent, const char* name, bool is_library_kernel) {
  if (modules_.derive(handle, parent, name, is_library_kernel)) {
    generation_ += launched_.erase(handle);
  }
}

void Kernels::remove_module(Handle module) {
  std::shared_ptr<Modules::Image> image = modules_.remove(module);
  if (image == nullptr) return;
  std::erase_if(launched_, [&](const auto& entry) {
    return entry.second.origin.image == image || entry.second.origin.image == nullptr;
  });
  ++generation_;
}

void Kernels::forget_launched() {
  launched_.clear();
  ++generation_;
}

Kernel& Kernels::find(CUfunction function) {
  const auto known = launched_.find(function);
  if (known != launched_.end()) return known->second;
  return launched_.emplace(function, describe(function)).first->second;
}

Kernel Kernels::describe(CUfunction function) {
  Kernel kernel{function,
                modules_.origin_of(function),
                {},
                LaunchEvaluator(KernelSummary::unknown("its analysis has not finished yet"))};
  const Modules::Origin& origin = kernel.origin;
  const char* obstacle = nullptr;
  if (origin.image == nullptr) {
    obstacle = "the kernel's module was not seen being loaded";
  } else if (!read_parameters(function, origin.is_library_kernel, kernel.parameters)) {
    kernel.parameters.clear();
    obstacle = "the driver does not describe the kernel's parameters";
  } else if (!attachment_.settings().analysis) {
    obstacle = "analysis is off";
  } else if (origin.image->bytes.empty()) {
    obstacle = "the kernel's module holds no PTX";
  }
  obstacle != nullptr ? give_summary(kernel, KernelSummary::unknown(obstacle))
                      : request_summary(kernel);
  return kernel;
}

void Kernels::request_summary(Kernel& kernel) {
  Modules::Image& image = *kernel.origin.image;
  Fd contents;
  if (image.sent_on_connection != link_.connection()) {
    Result<Fd> made = as_memory_file(image.bytes);
    if (!made) return give_summary(kernel, KernelSummary::unknown(made.error().text()));
    contents = made.take();
    image.sent_on_connection = link_.connection();
  }
  const int fd = contents.get();
  const int target = ptx_target(kernel.function, kernel.origin.is_library_kernel);
  kernel.request = link_.post(
      msg::Summarize{.image = image.id, .kernel = kernel.origin.name, .ptx_target = target},
      std::span(&fd, contents ? 1 : 0));
}

void Kernels::collect(Kernel& kernel, bool wait) {
  if (link_.is_lost(kernel.request)) request_summary(kernel);  // A snapshot came between.
  if (kernel.request == 0) return;
  const std::optional<Bytes> answer = link_.collect(kernel.request, wait);
  if (!answer) return;
  Result<KernelSummary> summary = KernelSummary::parse(*answer);
  give_summary(kernel, summary ? summary.take() : KernelSummary::unknown(summary.error().text()));
}

bool Kernels::bind(Kernel& kernel, CUcontext context) {
  // A library has one set of variables in each context, and a function is of one module.
  if (kernel.bound_in && (!kernel.origin.is_library_kernel || kernel.bound_in == context)) {
    return true;
  }
  if (context == nullptr && kernel.origin.is_library_kernel) return false;
  const ScopedContext scope(context);
  const RelaxedCaptureMode relaxed(captures_);
  kernel.bound_in.reset();
  if (bind_in_current_context(kernel) != CUDA_SUCCESS) return false;
  kernel.bound_in = context;
  return true;
}

}  // namespace reprise::interceptor
