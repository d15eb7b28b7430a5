// One PTX module, loaded into both the analysis and the oracle. Not thread-safe.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "analysis/footprint/launch_evaluator.h"
#include "analysis/summary/module_analysis.h"
#include "bench/compiled_ptx.h"
#include "cpu_device/exec/oracle.h"
#include "tests/soundness/memory.h"

namespace reprise::soundness {

struct KernelLaunch {
  std::string kernel;  // Mangled.
  LaunchShape shape;
  uint32_t dynamic_shared_bytes = 0;
  bool is_cooperative = false;
  Bytes arguments;  // Packed.
};

// A bug to plant in the analysis, for tests of the tests.
struct Tampering {
  std::function<void(KernelSummary&)> summary;
  std::function<void(Judgement&)> judgement;
};

class Subject {
 public:
  static Result<Subject> load(std::string_view ptx, Tampering tampering = {});

  // If there are any, place_variables() comes before the first launch. The caller maps them; the
  // result is the bytes that each starts with, before its zeros.
  [[nodiscard]] const std::vector<exec::ModuleVariable>& variables() const;
  std::vector<Bytes> place_variables(const std::vector<DeviceAddress>& addresses);
  [[nodiscard]] const std::vector<DeviceRange>& variable_ranges() const { return variables_; }
  // The .const variables. No kernel can write them, so footprints may leave them out.
  [[nodiscard]] const ByteSet& constants() const { return constants_; }

  // Before its first launch: the kernel is to be judged from its machine code, and not its PTX.
  void judge_from(const std::string& kernel, bench::CompiledKernel compiled);
  // Each kernel is summarised once, and has one evaluator.
  [[nodiscard]] Judgement judge(const KernelLaunch& launch, const Memory& memory);
  [[nodiscard]] Judgement judge(const KernelLaunch& launch, const AllocationMap& allocations);
  // Changes `memory`. kUnsupported if the module has no such kernel, or the arguments are too few.
  exec::Observation run(const KernelLaunch& launch, const exec::DeviceMemory& memory,
                        const exec::Schedule& schedule = {}) const;

 private:
  Subject(std::unique_ptr<exec::Program> program, ModuleAnalysis analysis, Tampering tampering);
  LaunchEvaluator& evaluator_of(const std::string& kernel);

  std::unique_ptr<exec::Program> program_;
  ModuleAnalysis analysis_;
  Tampering tampering_;
  int target_ = 0;
  std::vector<std::string> constant_names_;
  std::vector<DeviceRange> variables_;
  ByteSet constants_;
  std::map<std::string, bench::CompiledKernel> compiled_;
  std::map<std::string, LaunchEvaluator> evaluators_;
};

}  // namespace reprise::soundness
