// Why kernels were not analysed, with like reasons counted together.
#pragma once

#include <string>
#include <vector>

#include "analysis/explain/file_report.h"

namespace reprise::explain {

struct ReasonCount {
  std::string kind;
  size_t kernels = 0;
  std::string example;  // The first of them, mangled.
};

// The reason without its remedy, its places, and the numbers and names of arguments, variables and
// C++ functions. Opcodes stay.
[[nodiscard]] std::string kind_of_reason(std::string_view reason);

// The most frequent come first.
[[nodiscard]] std::vector<ReasonCount> tally_unknown(std::span<const KernelReport> kernels);

}  // namespace reprise::explain
