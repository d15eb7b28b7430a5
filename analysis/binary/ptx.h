// The syntax of PTX. It gives no instruction a meaning, so unknown opcodes parse.
//
// Nested { } scopes are flattened: an operand refers to its register, variable or label by an index
// that is always valid. Names are kept for messages and need not be unique within a function.
// Types, modifiers and special registers are spelled without their leading '.' or '%'.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::ptx {

enum class Space { kGlobal, kConst, kShared, kLocal, kParam, kReg };

struct Operand {
  enum class Kind {
    kRegister,        // Function::registers[index]; `negated` for !%p.
    kSpecial,         // An undeclared %name: `name` is "tid.x", "laneid", ...
    kInteger,         // `value`, in two's complement.
    kFloat32,         // 0f...: `value` holds the bits of a float.
    kFloat64,         // 0d... or a decimal fraction: `value` holds the bits of a double.
    kModuleVariable,  // Module::variables[index], plus `value` bytes.
    kParam,           // Function::params[index], plus `value` bytes.
    kResult,          // Function::results[index], plus `value` bytes.
    kVariable,        // Function::variables[index], plus `value` bytes.
    kFunction,        // Module::functions[index].
    kLabel,           // Function::labels[index].
    kAddress,         // [elements[0] + value]. The base is a register, a variable or an integer.
                      // Texture and tensor operands have more elements.
    kVector,          // {elements...}
    kList,            // (elements...), the results or the arguments of a call.
    kPair,            // elements[0]|elements[1]
    kSink,            // _
  };
  Kind kind = Kind::kSink;
  bool negated = false;
  uint32_t index = 0;
  int64_t value = 0;
  std::string name;  // Of anything that has one.
  std::vector<Operand> elements;
};

// From .loc. Inlined code has the line of its outermost call.
struct SourceLine {
  uint32_t file = 0;  // A key of Module::files.
  uint32_t line = 0;  // 0 if it is not known.
};

struct Instruction {
  std::optional<Operand> guard;        // A kRegister.
  std::string opcode;                  // "ld"
  std::vector<std::string> modifiers;  // {"global", "L1::no_allocate", "v2", "f32"}
  std::vector<Operand> operands;
  uint32_t line = 0;  // From 1.
  SourceLine source;

  [[nodiscard]] bool has(std::string_view modifier) const;
  // "ld.global.f32"
  [[nodiscard]] std::string mnemonic() const;
};

// Eight bytes of an initialiser that hold an address.
struct Relocation {
  uint64_t offset = 0;
  Operand target;        // kModuleVariable or kFunction.
  bool generic = false;  // Written generic(name).
  // For 0xFF00(name) and its like: only this one byte of the address is stored, in one byte.
  std::optional<unsigned> byte;
};

struct Variable {
  std::string name;
  Space space = Space::kGlobal;
  std::string type;         // Of one element: "b8", "f32", ...
  uint64_t size_bytes = 0;  // 0 for an array of unknown size, such as dynamic shared memory.
  uint32_t alignment = 1;
  bool is_array = false;
  bool is_extern = false;
  bool is_managed = false;
  Bytes initial;  // At most size_bytes; the rest is zero.
  std::vector<Relocation> relocations;
  // A parameter or result in Space::kReg: the register through which the body refers to it.
  uint32_t register_index = 0;
};

struct Register {
  std::string name;  // As written: "%r12".
  std::string type;  // "b32", "pred", ...
};

struct Label {
  std::string name;
  uint32_t position = 0;          // The next instruction; may be instructions.size().
  std::vector<uint32_t> targets;  // For .branchtargets: indices of labels.
};

struct Function {
  std::string name;
  bool is_kernel = false;
  bool has_body = false;  // False for .extern functions such as vprintf.
  std::vector<Variable> params;
  std::vector<Variable> results;
  std::vector<Variable> variables;  // Declared in the body: .local, .shared, and .param of calls.
  std::vector<Register> registers;  // Those in use. Each element of a vector register is one.
  std::vector<Label> labels;        // Also those that name a prototype or a list of targets.
  std::vector<Instruction> instructions;
  std::optional<std::array<uint32_t, 3>> max_threads;       // .maxntid
  std::optional<std::array<uint32_t, 3>> required_threads;  // .reqntid
  bool blocks_are_clusters = false;                         // .blocksareclusters
  uint32_t line = 0;
  SourceLine source;
};

struct Module {
  unsigned version = 0;  // 90 for ".version 9.0".
  unsigned arch = 0;     // 75 for ".target sm_75".
  unsigned address_bits = 32;
  std::vector<Variable> variables;
  std::vector<Function> functions;  // A declaration and its definition are one entry.
  std::map<uint32_t, std::string> files;
  // The DWARF of `nvcc -G`, with zeros for addresses.
  Bytes debug_abbrev;
  Bytes debug_info;

  // "file:line", or empty if that is not known.
  [[nodiscard]] std::string source_text(SourceLine source) const;
  // Null if there is none.
  [[nodiscard]] const Function* find_function(std::string_view name) const;
};

// An error names the line. The module does not refer to `text`. Time and memory are bounded by
// limits.h.
Result<Module> parse(std::string_view text);

// 4 for "f32" or "f16x2", 1 for "pred"; 0 for a word that is not a type.
[[nodiscard]] unsigned type_size_bytes(std::string_view type);

// Where each variable starts when they are packed in order, as the arguments of a kernel are.
struct Layout {
  std::vector<uint64_t> offsets;
  uint64_t size_bytes = 0;
};
[[nodiscard]] Layout pack(const std::vector<Variable>& variables);

}  // namespace reprise::ptx
