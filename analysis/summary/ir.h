// The one form in which kernels reach the analysis, whatever they were compiled to.
//
// It keeps integer arithmetic, control flow and memory accesses; of all else, only what depends on
// what. Registers hold 64 bits, of which each instruction reads as many as its type says. A
// predicate is a register of which one bit is read. There are no calls.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/footprint/kernel_summary.h"

namespace reprise::ir {

using expression::Op;
using expression::Type;

constexpr Type kPredicate{1};

// Thrown from any depth of lowering or summarising, and caught by ModuleAnalysis.
struct NotUnderstood {
  std::string reason;
};

struct Register {
  uint32_t index = 0;
};
// An operation without operands: a constant, a thread index or a size of the launch.
struct Leaf {
  Op op = Op::kConstant;
  int64_t value = 0;
};
using Operand = std::variant<Leaf, Register>;

constexpr Operand constant(int64_t value) { return Leaf{Op::kConstant, value}; }

// Where a value that is not modelled comes from.
enum class Origin : uint8_t {
  kComputed,    // From its sources alone.
  kScheduling,  // A clock, a processor's number, the order of atomics.
  kLoaded,      // Memory.
  kShared,      // Memory that other threads may be racing to write.
  kScratchAddress,
  kVariableAddress,  // Of a module variable, which is never in a managed allocation.
};

// kScratch is shared and local memory; kAddressed is global or generic.
enum class Space : uint8_t { kArguments, kConstant, kScratch, kAddressed };

struct Move {
  Register to;
  Operand from;
};
struct Compute {
  Register to;
  Op op;
  Type type;
  std::array<Operand, 3> operands;
};
struct Obscure {
  Register to;
  Origin origin;
  std::vector<Operand> sources;
};
// Of equal elements that lie side by side. An atomic both reads and writes.
struct Access {
  Space space;
  Operand address;
  Type element;
  std::vector<Register> loaded;
  std::vector<Operand> stored;
  uint32_t size_bytes = 0;
  bool order_matters = false;  // An atomic whose effect on memory depends on scheduling.
};
struct Jump {
  uint32_t label;
};

struct Instruction {
  std::variant<Move, Compute, Obscure, Access, Jump> action;
  std::optional<Register> guard;
  uint32_t line = 0;
};

struct Argument {
  uint64_t offset = 0;
  uint64_t size_bytes = 0;
};

// A thread ends by reaching the position after the last instruction.
struct Kernel {
  std::vector<Instruction> instructions;
  std::vector<uint32_t> labels;  // Positions.
  std::vector<Type> registers;
  std::vector<Argument> arguments;
};

}  // namespace reprise::ir
