// The kernels in a file, and the code that each is to be analysed from. Nothing is disassembled,
// and nothing is kept unpacked.
#pragma once

#include <string>
#include <vector>

#include "analysis/explain/code_choice.h"
#include "analysis/explain/workers.h"

namespace reprise::explain {

struct Catalog {
  struct Module {
    ByteView image;
    ModuleCode code;  // What was chosen of it.
  };

  struct Kernel {
    std::string mangled;
    size_t module = 0;
    std::optional<size_t> cubin;  // Of the module's. Nothing for its PTX.
    size_t position = 0;          // Among the cubin's kernels.
    uint64_t code_bytes = 0;      // Of its machine code.
    bool is_also_without_ptx = false;
  };

  struct Counts {
    size_t all = 0;
    size_t without_code = 0;  // For the GPU that was chosen, or any.
    size_t only_ptx = 0;      // Where machine code was asked for.
  };

  std::vector<Module> modules;
  Counts module_counts;
  // Those from PTX come first, and otherwise they are in the order of the file. Copies of one
  // kernel's machine code are here once.
  std::vector<Kernel> kernels;
  // One for each module that could not be read, and whose kernels may therefore be missing.
  std::vector<Error> failures;
};

// Of the kernels whose name, mangled or not, contains `filter`. It points into `file`. Fails if the
// file is of no known kind, its modules cannot be found, or it has code and none fits the choice.
Result<Catalog> catalog_of(ByteView file, const CodeChoice& choice, std::string_view filter,
                           const Workers& workers);

}  // namespace reprise::explain
