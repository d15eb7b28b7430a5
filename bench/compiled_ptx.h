// Compiles PTX with ptxas and summarises the machine code, so that launches which ran as PTX can be
// judged from SASS. Not thread-safe.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/summary/cubin_analysis.h"

namespace reprise::bench {

struct Target {
  unsigned arch = 90;
  unsigned level = 3;  // Of optimisation.

  // From "90" and "3", say.
  static Result<Target> parse(std::string_view arch, std::string_view level);
  [[nodiscard]] std::string name() const;  // "sm_90 -O3"
  auto operator<=>(const Target&) const = default;
};

class Toolchain {
 public:
  struct Output {
    Bytes cubin;
    std::string rejection;  // What ptxas said, if it made no cubin.
  };

  // Cubins and listings are kept in `cache`, unless that is empty, under hashes of all that they
  // depend on. It may be deleted between runs. A cache changes the environment.
  static Result<Toolchain> find(const std::string& cache);

  [[nodiscard]] Result<Output> assemble(std::string_view ptx, Target target,
                                        const std::vector<std::string>& kernels) const;
  [[nodiscard]] const binary::Disassembler& disassembler() const { return disassembler_; }
  // Gives the path of a file that holds the cubin and outlives the process.
  [[nodiscard]] Result<std::string> keep(ByteView cubin) const;

 private:
  Toolchain(std::string cache, std::string version, binary::Disassembler disassembler)
      : cache_(std::move(cache)),
        version_(std::move(version)),
        disassembler_(std::move(disassembler)) {}

  std::string cache_;
  std::string version_;  // Differs for another ptxas.
  binary::Disassembler disassembler_;
};

struct CompiledKernel {
  // A cubin may put an over-aligned parameter elsewhere than the rules of PTX do.
  struct Parameter {
    uint64_t ptx_offset = 0;
    binary::Cubin::Parameter in_cubin;
  };

  KernelSummary summary;
  uint32_t symbol = 0;  // As nvdisasm takes it.
  std::vector<Parameter> parameters;

  // The arguments for the summary, from those packed for the PTX.
  [[nodiscard]] Bytes repack(ByteView arguments) const;
};

class CompiledModule {
 public:
  // Only `kernels` are compiled, and they are disassembled in one run. PTX for a later architecture
  // is offered to ptxas as PTX for the target's.
  static Result<CompiledModule> of(const Toolchain& tools, std::string ptx, Target target,
                                   const std::vector<std::string>& kernels);

  // What ptxas said, if it did not accept the PTX. There is then nothing to summarise.
  [[nodiscard]] const std::string& rejection() const { return output_.rejection; }
  [[nodiscard]] ByteView cubin() const { return output_.cubin; }
  Result<CompiledKernel> summarize(const std::string& kernel);

 private:
  CompiledModule() = default;
  [[nodiscard]] Result<const binary::Cubin::Kernel*> find(const std::string& kernel) const;

  Toolchain::Output output_;
  std::optional<CubinAnalysis> analysis_;
  std::map<std::string, std::vector<uint64_t>> ptx_offsets_;  // Of each kernel's parameters.
};

}  // namespace reprise::bench
