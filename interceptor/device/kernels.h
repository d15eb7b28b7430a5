// What the interceptor knows of the kernels that have been launched: how their arguments are laid
// out, their summaries, and where the module variables that they name lie.
//
// The agent is asked for a summary at a kernel's first launch. Until it comes, the kernel's
// launches are unknown. A variable is bound for each kernel that names it, and is in no allocation:
// any other way to it, such as a copy or a pointer argument of another kernel, closes the region.
// Under the device's turn.
#pragma once

#include <optional>
#include <vector>

#include "analysis/footprint/launch_evaluator.h"
#include "analysis/footprint/operation_counter.h"
#include "interceptor/agent_link.h"
#include "interceptor/device/captures.h"
#include "interceptor/device/modules.h"
#include "interceptor/device/tensor_maps.h"

namespace reprise::interceptor {

struct Kernel {
  struct Parameter {
    size_t offset = 0;
    size_t size_bytes = 0;
  };

  CUfunction function;
  Modules::Origin origin;
  std::vector<Parameter> parameters;
  LaunchEvaluator evaluator;
  KernelSummary::Atomics atomics = KernelSummary::Atomics::kUnseen;
  OperationCounter operations;
  uint64_t request = 0;  // For its summary, while that is awaited.

  std::vector<KernelSummary::TensorMap> tensor_maps;

  bool varies = false;  // From run to run, though its summary says that it cannot.
  bool names_variables = false;
  std::optional<CUcontext> bound_in;
  std::vector<DeviceRange> variables;  // In that context.

  [[nodiscard]] size_t argument_bytes() const {
    return parameters.empty() ? 0 : parameters.back().offset + parameters.back().size_bytes;
  }
  // A launch's arguments as one block. `scratch` holds them if the caller gave them one by one.
  [[nodiscard]] ByteView pack(void** one_by_one, void** extra, Bytes& scratch) const;
};

class Kernels {
 public:
  using Handle = Modules::Handle;

  Kernels(AgentLink& link, const Attachment& attachment, const AllocationMap& allocations,
          const Captures& captures)
      : link_(link), attachment_(attachment), allocations_(allocations), captures_(captures) {}

  // As in Modules.
  void add_module(Handle module, const void* image, bool embedded);
  void add_module_file(Handle module, const char* path);
  void derive(Handle handle, Handle parent, const char* name, bool is_library_kernel);
  void remove_module(Handle module);
  template <typename Typed>
  void note_kind_of(Typed handle) {
    if constexpr (std::is_same_v<Typed, CUmodule> || std::is_same_v<Typed, CUfunction>)
      modules_.tie_to_context(handle);
  }
  // A context has gone, and handles into it may be used again for other kernels.
  void forget(CUcontext context) {
    modules_.forget(context);
    forget_launched();
  }
  void forget_launched();

  Kernel& find(CUfunction function);
  // Takes its summary if that has come, or once it has.
  void refresh(Kernel& kernel, bool wait) {
    if (kernel.request != 0) collect(kernel, wait);
  }
  // For a launch in `context`. The result is valid until the kernel's next.
  const Judgement& judge(Kernel& kernel, CUcontext context, const LaunchShape& shape,
                         ByteView arguments) {
    if (kernel.names_variables && !bind(kernel, context)) return unbound_;
    if (!kernel.tensor_maps.empty()) return judge_with_tensors(kernel, shape, arguments);
    return kernel.evaluator.judge(shape, arguments, allocations_);
  }
  // Visits each word of the arguments, and the address of each tensor map among them.
  void for_each_address(ByteView arguments, FunctionRef<void(DeviceAddress)> visit);
  // Adds its variables, and every allocation that one of those points into.
  void add_reachable(const Kernel& kernel, ByteView arguments, std::vector<DeviceRange>& ranges);

  [[nodiscard]] TensorMaps& tensor_maps() { return tensor_maps_; }

  // Changes whenever a kernel is forgotten.
  [[nodiscard]] uint64_t generation() const { return generation_; }

 private:
  Kernel describe(CUfunction function);
  void request_summary(Kernel& kernel);
  void collect(Kernel& kernel, bool wait);
  [[nodiscard]] bool bind(Kernel& kernel, CUcontext context);
  const Judgement& judge_with_tensors(Kernel& kernel, const LaunchShape& shape, ByteView arguments);

  AgentLink& link_;
  const Attachment& attachment_;
  const AllocationMap& allocations_;
  const Captures& captures_;
  Modules modules_;
  std::unordered_map<Handle, Kernel> launched_;
  uint64_t generation_ = 0;
  TensorMaps tensor_maps_;
  Bytes with_bounds_;  // Only the evaluator sees these arguments.
  Judgement refusal_;
  const Judgement unbound_{.reason_parts = {"the driver does not say where its variables lie"}};
};

}  // namespace reprise::interceptor
