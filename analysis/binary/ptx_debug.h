// The names that a program gave to its kernels' arguments, from the DWARF that `nvcc -G` puts in
// PTX. Damaged DWARF gives fewer names, and never an error.
#pragma once

#include "analysis/binary/ptx.h"

namespace reprise::ptx {

// A scalar argument, or a scalar member of one: "n", "matrix.rows".
struct NamedField {
  uint32_t argument = 0;
  uint64_t offset = 0;  // Within the argument.
  std::string name;
  bool is_unsigned = false;
};

// By the mangled name of each kernel.
[[nodiscard]] std::map<std::string, std::vector<NamedField>> named_fields(const Module& module);

}  // namespace reprise::ptx
