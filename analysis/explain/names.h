// What a user calls a kernel and its arguments.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/binary/cubin.h"
#include "analysis/binary/ptx_debug.h"
#include "analysis/footprint/kernel_summary.h"

namespace reprise::explain {

// The name itself if it is not mangled, or would be unreasonably long.
[[nodiscard]] std::string demangled(const std::string& name);

// "blockDim.x", for the value of a kShape.
[[nodiscard]] std::string shape_name(int64_t which);

// The parameters of the first declaration of `function` in C++ source. Empty unless each is named.
[[nodiscard]] std::vector<std::string> parameter_names(std::string_view source,
                                                       std::string_view function);

class ArgumentNames {
 public:
  // Takes them from DWARF `fields`, else from the source file that line information points to, else
  // from PTX that was written by hand. The last resort is "arg0".
  ArgumentNames(const ptx::Module& module, const ptx::Function& kernel,
                std::vector<ptx::NamedField> fields);
  // Machine code has only numbers. The tensor that a map in "arg0" describes begins at
  // "arg0@0.tensor", and spans "arg0@0.bytes".
  ArgumentNames(const binary::Cubin::Kernel& kernel,
                std::span<const KernelSummary::TensorMap> tensor_maps);

  // Of what lies at `offset` in the packed arguments. "arg0@8" is byte 8 of a struct.
  [[nodiscard]] std::string at(uint64_t offset) const;
  // Whether it was declared so. PTX does not say.
  [[nodiscard]] bool is_unsigned(uint64_t offset) const;

 private:
  void add_argument(uint64_t offset, std::string name, bool is_struct);
  // Of the arguments so far, from the types in the kernel's name.
  void note_unsigned(const std::string& mangled);
  // Null if debug information does not describe it.
  [[nodiscard]] const ptx::NamedField* field_at(uint64_t offset) const;

  // For each argument.
  std::vector<uint64_t> offsets_;
  std::vector<std::string> names_;
  std::vector<bool> is_struct_;
  std::set<uint64_t> unsigned_offsets_;
  std::vector<ptx::NamedField> fields_;
};

}  // namespace reprise::explain
