#include "tests/soundness/subject.h"

#include <algorithm>

namespace reprise::soundness {

Subject::Subject(std::unique_ptr<exec::Program> program, ModuleAnalysis analysis,
                 Tampering tampering)
    : program_(std::move(program)),
      analysis_(std::move(analysis)),
      tampering_(std::move(tampering)) {}

Result<Subject> Subject::load(std::string_view ptx, Tampering tampering) {
  ptx::Module module = REPRISE_TRY(ptx::parse(ptx));
  const auto target = static_cast<int>(module.arch);
  std::vector<std::string> constant_names;
  for (const ptx::Variable& variable : module.variables) {
    if (variable.space == ptx::Space::kConst) constant_names.push_back(variable.name);
  }
  Subject subject(REPRISE_TRY(exec::Program::load(std::move(module))),
                  ModuleAnalysis::of(bytes_of(ptx)), std::move(tampering));
  subject.target_ = target;
  subject.constant_names_ = std::move(constant_names);
  return subject;
}

const std::vector<exec::ModuleVariable>& Subject::variables() const {
  return program_->variables();
}

std::vector<Bytes> Subject::place_variables(const std::vector<DeviceAddress>& addresses) {
  std::vector<Bytes> contents = program_->place_variables(addresses);
  for (size_t i = 0; i < addresses.size(); ++i) {
    const exec::ModuleVariable& variable = variables()[i];
    variables_.push_back({addresses[i], addresses[i] + variable.size_bytes});
    if (std::ranges::count(constant_names_, variable.name) != 0) {
      constants_.push_back(variables_.back());
    }
  }
  constants_ = set_of(std::move(constants_));
  return contents;
}

void Subject::judge_from(const std::string& kernel, bench::CompiledKernel compiled) {
  REPRISE_CHECK(!evaluators_.contains(kernel));
  compiled_[kernel] = std::move(compiled);
}

LaunchEvaluator& Subject::evaluator_of(const std::string& kernel) {
  if (const auto known = evaluators_.find(kernel); known != evaluators_.end()) return known->second;
  const KernelSummary made = compiled_.contains(kernel) ? compiled_.at(kernel).summary
                                                        : analysis_.summarize(kernel, target_);
  // Through bytes, as from the agent to the interceptor.
  Result<KernelSummary> summary = KernelSummary::parse(made.serialize());
  REPRISE_CHECK(summary.ok());
  if (tampering_.summary) tampering_.summary(*summary);
  LaunchEvaluator& evaluator = evaluators_.emplace(kernel, summary.take()).first->second;
  for (size_t i = 0; i < variables_.size(); ++i) evaluator.bind(variables()[i].name, variables_[i]);
  return evaluator;
}

Judgement Subject::judge(const KernelLaunch& launch, const Memory& memory) {
  return judge(launch, memory.allocations());
}

Judgement Subject::judge(const KernelLaunch& launch, const AllocationMap& allocations) {
  const Bytes arguments = compiled_.contains(launch.kernel)
                              ? compiled_.at(launch.kernel).repack(launch.arguments)
                              : launch.arguments;
  Judgement judgement = evaluator_of(launch.kernel).judge(launch.shape, arguments, allocations);
  if (tampering_.judgement) tampering_.judgement(judgement);
  return judgement;
}

exec::Observation Subject::run(const KernelLaunch& launch, const exec::DeviceMemory& memory,
                               const exec::Schedule& schedule) const {
  const exec::Kernel* kernel = program_->find_kernel(launch.kernel);
  if (kernel == nullptr || launch.arguments.size() < kernel->argument_bytes) {
    return {{exec::Fault::kUnsupported, "no kernel " + launch.kernel + " takes these arguments"}};
  }
  const auto& [grid, block] = launch.shape;
  return exec::observe(*program_, *kernel,
                       {.grid = {grid[0], grid[1], grid[2]},
                        .block = {block[0], block[1], block[2]},
                        .dynamic_shared_bytes = launch.dynamic_shared_bytes,
                        .arguments = launch.arguments,
                        .is_cooperative = launch.is_cooperative},
                       memory, schedule);
}

}  // namespace reprise::soundness
