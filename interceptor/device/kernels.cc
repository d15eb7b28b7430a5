#include "interceptor/device/kernels.h"

#include <cstring>

#include "common/base/environment.h"
#include "common/base/image_format.h"
#include "interceptor/device/image_excerpt.h"
#include "interceptor/device/ranges.h"

namespace reprise::interceptor {
namespace {

// A map is aligned to 64 bytes in its bank, and the arguments begin at a multiple of this there.
constexpr size_t kTensorMapStepBytes = 16;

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

// 0 if the driver does not say.
int attribute_of(const Kernel& kernel, CUfunction_attribute attribute) {
  int value = 0;
  CUdevice device = 0;
  if (!kernel.origin.is_library_kernel) {
    driver().cuFuncGetAttribute(&value, attribute, kernel.function);
  } else if (driver().cuCtxGetDevice(&device) == CUDA_SUCCESS) {
    driver().cuKernelGetAttribute(&value, attribute, as_kernel(kernel.function), device);
  }
  return value;
}

// A library's kernel has one handle for all devices, and may run another cubin on each kind.
bool devices_are_alike() {
  int count = 0;
  if (driver().cuDeviceGetCount(&count) != CUDA_SUCCESS) return false;
  for (CUdevice device = 1; device < count; ++device) {
    for (const CUdevice_attribute part : {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                          CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR}) {
      int first = 0;
      int own = 0;
      driver().cuDeviceGetAttribute(&first, part, 0);
      driver().cuDeviceGetAttribute(&own, part, device);
      if (own != first) return false;
    }
  }
  return true;
}

bool driver_prefers_ptx() {
  return std::ranges::any_of(std::array{"CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"},
                             [](const char* name) {
                               const std::string value = variable(name);
                               return !value.empty() && value != "0";
                             });
}

msg::Summarize request_for(const Kernel& kernel, msg::ListingChoice listing) {
  msg::Summarize request{.image = kernel.origin.image->id,
                         .kernel = kernel.origin.name,
                         .ptx_target = attribute_of(kernel, CU_FUNC_ATTRIBUTE_PTX_VERSION),
                         .prefers_ptx = driver_prefers_ptx(),
                         .listing = listing};
  static const bool alike = devices_are_alike();  // A job moves only to devices of the same type.
  if (!kernel.origin.is_library_kernel || alike)
    request.binary_target = attribute_of(kernel, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  for (const auto& [offset, size_bytes] : kernel.parameters) {
    request.parameters.push_back(
        {static_cast<uint32_t>(offset), static_cast<uint32_t>(size_bytes)});
  }
  return request;
}

void give_summary(Kernel& kernel, KernelSummary summary) {
  kernel.request = 0;
  kernel.atomics = summary.atomics;
  if (summary.unknown_reason.empty()) kernel.tensor_maps = summary.tensor_maps;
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
    kernel.variables.push_back(range_of(start, size_bytes));
    kernel.evaluator.bind(name, kernel.variables.back());
  }
  return CUDA_SUCCESS;
}

}  // namespace

ByteView Kernel::pack(void** one_by_one, void** extra, Bytes& scratch) const {
  if (one_by_one != nullptr && !parameters.empty()) {
    scratch.assign(argument_bytes(), std::byte{0});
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
  const msg::RankSettings& settings = attachment_.settings();
  const bool reads_cubins = settings.analysis && settings.listing != msg::ListingChoice::kPtx;
  modules_.add(module, reads_cubins || !image_format::is_cubin_at(image) ? image : nullptr,
               embedded);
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
  msg::Summarize request = request_for(kernel, attachment_.settings().listing);
  const std::tuple wanted(link_.connection(), request.ptx_target, request.binary_target);
  Fd contents;
  if (image.sent != wanted) {
    Result<Fd> made = excerpt_of(image.bytes, request);
    if (!made) return give_summary(kernel, KernelSummary::unknown(made.error().text()));
    contents = made.take();
    image.sent = wanted;
  }
  const int fd = contents.get();
  kernel.request = link_.post(std::move(request), std::span(&fd, contents ? 1 : 0));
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

const Judgement& Kernels::judge_with_tensors(Kernel& kernel, const LaunchShape& shape,
                                             ByteView arguments) {
  const auto refuse = [&](std::string_view reason) -> const Judgement& {
    refusal_.reason_parts = {reason};
    return refusal_;
  };
  if (arguments.size() < kernel.argument_bytes())
    return refuse("it has fewer arguments than the kernel takes");
  with_bounds_.assign(arguments.begin(), arguments.end());
  std::string_view obstacle;
  for (const KernelSummary::TensorMap& map : kernel.tensor_maps) {
    std::optional<Tensor> tensor = tensor_maps_.find(arguments, map.argument_offset);
    if (!tensor || tensor->span_bytes == 0) {
      obstacle =
          tensor
              ? "a tensor map among its arguments is interleaved, or larger than any device"
              : "a tensor map among its arguments was not seen being encoded by the driver, or was "
                "changed afterwards";
      // It fits no allocation, and does no harm to a launch that does not use the map.
      tensor = {DeviceAddress{}, UINT64_MAX};
    }
    with_bounds_.resize(std::max(with_bounds_.size(), map.bounds_offset + sizeof *tensor));
    std::memcpy(&with_bounds_[map.bounds_offset], &*tensor, sizeof *tensor);
  }
  const Judgement& judgement = kernel.evaluator.judge(shape, with_bounds_, allocations_);
  return judgement.verdict == Verdict::kUnknown && !obstacle.empty() ? refuse(obstacle) : judgement;
}

void Kernels::for_each_address(ByteView arguments, FunctionRef<void(DeviceAddress)> visit) {
  for (size_t at = 0; at + sizeof(DeviceAddress) <= arguments.size(); at += sizeof(DeviceAddress)) {
    visit(image_format::read_at<DeviceAddress>(arguments.data(), at));
    if (at % kTensorMapStepBytes != 0) continue;
    if (const std::optional<Tensor> tensor = tensor_maps_.find(arguments, at)) visit(tensor->begin);
  }
}

void Kernels::add_reachable(const Kernel& kernel, ByteView arguments,
                            std::vector<DeviceRange>& ranges) {
  ranges.insert(ranges.end(), kernel.variables.begin(), kernel.variables.end());
  for_each_address(arguments, [&](DeviceAddress address) {
    if (const std::optional<DeviceRange> range = allocations_.find(address))
      ranges.push_back(*range);
  });
}

}  // namespace reprise::interceptor
