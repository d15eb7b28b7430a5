// The kernels in a file that nvcc made, each with when it is idempotent.
#pragma once

#include <string>
#include <vector>

#include "analysis/explain/condition.h"
#include "common/base/result.h"

namespace reprise::explain {

struct KernelReport {
  std::string name;  // Demangled.
  std::string mangled;
  std::string source;  // "file:line", or empty.
  Explanation explanation;
  std::vector<unsigned> targets;  // Of the PTX that was analysed: 90 for compute_90.
};

struct FileReport {
  // Those with PTX come first, in the order of the file. What several modules say alike of one
  // kernel is here once.
  std::vector<KernelReport> kernels;
  // One for each module that could not be read, and whose kernels may therefore be missing.
  std::vector<Error> failures;
};

// Of the kernels whose name, mangled or not, contains `filter`. Fails if the file is of no known
// kind, or its modules cannot be found.
Result<FileReport> report_on(ByteView file, std::string_view filter = {});

}  // namespace reprise::explain
