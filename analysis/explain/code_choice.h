// Which of a module's kinds of code are to be read. Nothing is unpacked to decide that.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/binary/fatbin.h"

namespace reprise::explain {

enum class Analysis { kAuto, kPtx, kSass };

struct CodeChoice {
  Analysis analysis = Analysis::kAuto;
  std::optional<unsigned> gpu;  // 90 for only what an sm_90 GPU can run.

  // Whether machine code counts only for the kernels that have no PTX.
  [[nodiscard]] bool prefers_ptx() const {
    return analysis == Analysis::kPtx || (analysis == Analysis::kAuto && !gpu);
  }
};

struct ModuleCode {
  std::vector<binary::PtxEntry> ptx;
  std::vector<binary::PtxEntry> cubins;

  [[nodiscard]] bool empty() const { return ptx.empty() && cubins.empty(); }
};

// 90, for "90", "sm_90", "sm_90a", "compute_90" or "9.0".
Result<unsigned> parse_gpu(std::string_view text);

// "sm_90a", with the prefix "sm".
[[nodiscard]] std::string target_name(std::string_view prefix, const binary::PtxEntry& entry);

Result<ModuleCode> code_in(ByteView image);

// For a GPU, that is the closest machine code that it runs, or else the newest PTX that its driver
// can compile.
[[nodiscard]] ModuleCode chosen(ModuleCode code, const CodeChoice& choice);

}  // namespace reprise::explain
