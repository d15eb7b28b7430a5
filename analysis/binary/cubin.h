// What a cubin says of its kernels beside their code: where their arguments lie, and what is in
// the constant banks. Nothing here reads outside the cubin, whatever its bytes are.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::binary {

struct Cubin {
  struct Parameter {
    uint32_t offset = 0;  // As the driver reports it.
    uint32_t size_bytes = 0;
  };

  struct Kernel {
    std::string name;     // Mangled.
    uint32_t symbol = 0;  // Its index, by which the disassembler takes it.
    uint64_t code_bytes = 0;
    std::vector<Parameter> parameters;
    uint32_t parameters_at = 0;  // In bank 0.
    bool blocks_are_clusters = false;
    Bytes constants;  // Bank 2, which the compiler fills and nothing changes.
  };

  // `offset` is in bank 3 for a __constant__ variable.
  struct Symbol {
    enum class Kind : uint8_t { kOther, kFunction, kDevice, kManaged, kConstant };
    Kind kind = Kind::kOther;
    std::string name;
    uint64_t offset = 0;
    uint64_t size_bytes = 0;
  };

  // 64 bits in bank 4, which the loader fills in.
  struct Address {
    Symbol symbol;
    int64_t addend = 0;
  };

  unsigned arch = 0;  // 80 for sm_80, or 0 if its header does not say.
  // False for relocatable code, which a linker has yet to change.
  bool is_linked = false;
  std::vector<Kernel> kernels;
  std::vector<Symbol> constants;
  std::map<std::string, Symbol, std::less<>> variables;  // In global memory, by their names.
  std::map<uint64_t, Address> addresses;                 // By their offsets.

  static Result<Cubin> parse(ByteView bytes);
};

}  // namespace reprise::binary
