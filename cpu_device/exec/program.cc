#include "cpu_device/exec/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "cpu_device/exec/decoder.h"
#include "cpu_device/exec/reach.h"
#include "cpu_device/exec/scheduler.h"

namespace reprise::exec {
namespace {

// Above what any device allows. They keep a damaged module from overflowing a size.
constexpr uint64_t kMaxArgumentBytes = 64 * kKiB;
constexpr uint64_t kMaxSharedBytes = 16 * kMiB;

bool needs_device_memory(const ptx::Variable& variable) {
  return !variable.is_extern &&
         (variable.space == ptx::Space::kGlobal || variable.space == ptx::Space::kConst);
}

Status check_relocations(const ptx::Module& module, const ptx::Variable& variable) {
  for (const ptx::Relocation& relocation : variable.relocations) {
    const ptx::Operand& target = relocation.target;
    if (target.kind == ptx::Operand::Kind::kModuleVariable &&
        !needs_device_memory(module.variables[target.index])) {
      return Error{fmt::format("{} points to {}, which has no storage in this module",
                               variable.name, target.name),
                   "build without -rdc"};
    }
  }
  return {};
}

Result<Kernel> describe_kernel(const ptx::Module& module, const CallGraph& graph, uint32_t index) {
  const ptx::Function& function = module.functions[index];
  const ptx::Layout layout = ptx::pack(function.params);
  const Reach reach = graph.reach_of(index);
  if (layout.size_bytes > kMaxArgumentBytes || reach.dynamic_shared_offset > kMaxSharedBytes) {
    return Error{
        fmt::format("kernel {} has too many bytes of arguments or shared memory", function.name),
        "check that ptxas accepts it"};
  }
  Kernel kernel{.name = function.name,
                .argument_bytes = static_cast<uint32_t>(layout.size_bytes),
                .static_shared_bytes = static_cast<uint32_t>(reach.static_shared_bytes),
                .arch = module.arch,
                .function_index = index};
  for (size_t i = 0; i < function.params.size(); ++i) {
    kernel.params.push_back({static_cast<uint32_t>(layout.offsets[i]),
                             static_cast<uint32_t>(function.params[i].size_bytes)});
  }
  for (const auto& bound : {function.max_threads, function.required_threads}) {
    if (!bound) continue;
    const auto [x, y, z] = *bound;
    kernel.max_threads = std::min<uint64_t>(kernel.max_threads, uint64_t{x} * y * z);
  }
  return kernel;
}

}  // namespace

struct Program::State {
  State(ptx::Module parsed, bool fast)
      : module(std::move(parsed)), graph(module), use_fast_host(fast) {}

  // Entries are never removed, so the reference outlives the lock.
  const Result<Code>& code_of(const Kernel& kernel) {
    REPRISE_CHECK(is_placed || variables.empty());
    const std::lock_guard lock(mutex);
    auto entry = decoded.find(kernel.function_index);
    if (entry == decoded.end()) {
      const Reach reach = graph.reach_of(kernel.function_index);
      const Placement placement{module, addresses, reach};
      Result<Code> code = module.functions[kernel.function_index].blocks_are_clusters
                              ? Error{".blocksareclusters is not implemented"}
                              : Decoder(placement, use_fast_host).decode();
      entry = decoded.emplace(kernel.function_index, std::move(code)).first;
    }
    return entry->second;
  }

  [[nodiscard]] Bytes initial_bytes(const ptx::Variable& variable) const {
    Bytes bytes = variable.initial;
    for (const auto& [offset, target, generic, byte] : variable.relocations) {
      const bool is_function = target.kind == ptx::Operand::Kind::kFunction;
      uint64_t address =
          is_function ? function_address(target.index) : raw(*addresses[target.index]);
      address = (address + target.value) >> (8 * byte.value_or(0));
      std::memcpy(&bytes[offset], &address, byte ? 1 : sizeof address);
    }
    return bytes;
  }

  const ptx::Module module;
  const CallGraph graph;
  const bool use_fast_host;
  std::vector<ModuleVariable> variables;
  std::vector<Kernel> kernels;
  std::vector<std::optional<DeviceAddress>> addresses{module.variables.size()};
  bool is_placed = false;
  std::mutex mutex;
  std::map<uint32_t, Result<Code>> decoded;
};

Program::Program(std::unique_ptr<State> state) : state_(std::move(state)) {}
Program::~Program() = default;

Result<std::unique_ptr<Program>> Program::load(ptx::Module module, HostInstructions host) {
  if (module.address_bits != 64) {
    return Error{"the PTX has 32-bit addresses", "give it .address_size 64"};
  }
  auto state = std::make_unique<State>(std::move(module),
                                       host == HostInstructions::kFastest && is_fast_host());
  for (const ptx::Variable& variable : state->module.variables) {
    if (!needs_device_memory(variable)) continue;
    REPRISE_TRY(check_relocations(state->module, variable));
    state->variables.push_back(
        {variable.name, variable.size_bytes, variable.alignment, variable.is_managed});
  }
  for (uint32_t index = 0; index < state->module.functions.size(); ++index) {
    const ptx::Function& function = state->module.functions[index];
    if (!function.is_kernel || !function.has_body) continue;
    state->kernels.push_back(REPRISE_TRY(describe_kernel(state->module, state->graph, index)));
  }
  return std::unique_ptr<Program>(new Program(std::move(state)));
}

const std::vector<ModuleVariable>& Program::variables() const { return state_->variables; }

std::vector<Bytes> Program::place_variables(const std::vector<DeviceAddress>& addresses) {
  REPRISE_CHECK(!state_->is_placed && addresses.size() == state_->variables.size());
  state_->is_placed = true;
  const std::vector<ptx::Variable>& all = state_->module.variables;
  auto next = addresses.begin();
  for (size_t i = 0; i < all.size(); ++i) {
    if (needs_device_memory(all[i])) state_->addresses[i] = *next++;
  }
  std::vector<Bytes> contents;
  for (const ptx::Variable& variable : all) {
    if (needs_device_memory(variable)) contents.push_back(state_->initial_bytes(variable));
  }
  return contents;
}

const std::vector<Kernel>& Program::kernels() const { return state_->kernels; }

const Kernel* Program::find_kernel(std::string_view name) const {
  for (const Kernel& kernel : state_->kernels) {
    if (kernel.name == name) return &kernel;
  }
  return nullptr;
}

Outcome Program::check(const Kernel& kernel) const {
  const Result<Code>& code = state_->code_of(kernel);
  if (code) return {};
  return {Fault::kUnsupported, code.error().within("kernel " + kernel.name).text()};
}

Outcome Program::run(const Kernel& kernel, const Launch& launch, const DeviceMemory& memory) const {
  REPRISE_CHECK(launch.arguments.size() >= kernel.argument_bytes);
  const Result<Code>& code = state_->code_of(kernel);
  return code ? run_grid(*code, kernel, launch, memory) : check(kernel);
}

}  // namespace reprise::exec
