// Machine code (SASS) as nvdisasm prints it. This is syntax only: no opcode is known here, and an
// operand of a form that is not known is kept as a name.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/result.h"

namespace reprise::sass {

// All registers of a thread are numbered in one row.
using Slot = uint16_t;
constexpr Slot kGeneral = 0;
constexpr Slot kUniform = 256;
constexpr Slot kPredicates = 512;
constexpr Slot kUniformPredicates = 520;
constexpr Slot kRegisterCount = 528;
// RZ, URZ, PT or UPT.
constexpr Slot kFixed = UINT16_MAX;

struct Operand {
  enum class Kind : uint8_t {
    kRegister,
    kPredicate,
    kInteger,
    kReal,      // Its text is in `name`.
    kConstant,  // c[bank][parts + value]
    kAddress,   // [parts + value]
    kLabel,
    kName,
  };

  Kind kind = Kind::kName;
  Slot slot = kFixed;
  bool negated = false;   // By "-".
  bool inverted = false;  // By "~" or "!".
  bool absolute = false;
  uint8_t bank = 0;
  int64_t value = 0;
  std::string name;
  std::string suffix;  // "64" of "R2.64". Hints such as "reuse" are dropped.
  // Registers. For a name such as "gdesc[UR4]", the one in its brackets.
  std::vector<Operand> parts;

  [[nodiscard]] bool is_plain() const {
    return !negated && !inverted && !absolute && suffix.empty();
  }
};

struct Instruction {
  uint32_t offset = 0;
  uint32_t source = 0;  // An index into Function::sources.
  Operand guard{Operand::Kind::kPredicate};
  std::string opcode;
  std::vector<std::string> modifiers;
  std::vector<Operand> operands;
  std::vector<std::string> targets;  // Of an indirect branch.

  [[nodiscard]] bool has(std::string_view modifier) const;
  [[nodiscard]] bool has_any(std::initializer_list<std::string_view> wanted) const;
  [[nodiscard]] bool has_only(std::initializer_list<std::string_view> allowed) const;
  [[nodiscard]] std::string mnemonic() const;
};

// A kernel, with the functions that the compiler has put behind it.
struct Function {
  std::vector<Instruction> instructions;
  std::map<std::string, uint32_t, std::less<>> labels;  // Indices of instructions.
  // Each is "file:line", of the kernel's own source. The first is empty.
  std::vector<std::string> sources{std::string()};
};

// The part of a listing for each function that has a section, by its name.
[[nodiscard]] std::map<std::string, std::string> split_listing(std::string_view listing);

Result<Function> parse(std::string_view text);

}  // namespace reprise::sass
