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
constexpr uint64_t kTensorMapBytes = 128;

// Thrown from any depth of lowering or summarising, and caught by ModuleAnalysis.
struct NotUnderstood {
  std::string reason;
};

struct Register {
  uint32_t index = 0;
};
// An operation without operands: a constant, an argument, a thread index or a size of the launch.
struct Leaf {
  Op op = Op::kConstant;
  int64_t value = 0;
  Type type;
};
using Operand = std::variant<Leaf, Register>;

constexpr Operand constant(int64_t value) { return Leaf{Op::kConstant, value}; }

// Where a value that is not modelled comes from.
enum class Origin : uint8_t {
  kComputed,    // From its sources alone.
  kExchanged,   // From its sources in other threads.
  kCarried,     // From its sources at an earlier time, as in an earlier iteration.
  kScheduling,  // A clock, a processor's number, the order of atomics.
  kLoaded,      // Memory.
  kRacing,      // Memory that other threads may be racing to write.
  kVariable,    // The address of one.
};

// A generic address may be in any of the others, and global addresses are taken as generic.
enum class Space : uint8_t { kGeneric, kArguments, kConstant, kShared, kLocal };

// Memory that the code names. It is never in a managed allocation.
struct Variable {
  Space space = Space::kGeneric;
  std::string name;
  uint64_t size_bytes = 0;  // 0 if it is not known.
  uint32_t alignment = 1;
};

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
// The upper half of the product of two 64-bit numbers.
struct MultiplyHigh {
  Register to;
  Type type;
  std::array<Operand, 2> operands;
};
struct Obscure {
  Register to;
  Origin origin;
  std::vector<Operand> sources;
  // For an exchange: whether a Broadcast of other threads, elsewhere in the code, may be its
  // partner.
  bool may_meet_broadcast = true;
};
// If the predicate holds, gives what `value` is in one lane of the warp, and otherwise `otherwise`.
// All lanes take part.
struct Broadcast {
  Register to;
  Operand predicate;
  Operand value;
  Operand lane;
  Operand otherwise;
};
// An address in the variable's own space. That of an argument is just its offset.
struct AddressOf {
  Register to;
  uint32_t variable;
};
struct MakeGeneric {
  Register to;
  Space space;
  Operand address;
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
  // Not in order with the thread's other accesses: asynchronous, shared out among a warp, or
  // through a cache that writes pass by. Its elements need not add up to its size.
  bool detached = false;
  // What an atomic does, as "add32". Only those that do the same may be made in any order.
  std::string update;
  // For a load from a local variable at a computed offset: registers that hold its elements.
  uint32_t variable = 0;
  std::vector<std::pair<int64_t, Register>> elements_by_offset;
};
// Waits for other threads of the block.
struct Barrier {
  bool whole_block = true;
};
struct Jump {
  uint32_t label;
};

// Where an instruction comes from, for the user.
struct Site {
  uint32_t line = 0;
  uint32_t source = 0;  // An index into Kernel::sources.
};

struct Instruction {
  std::variant<Move, Compute, MultiplyHigh, Obscure, Broadcast, AddressOf, MakeGeneric, Access,
               Barrier, Jump>
      action;
  std::optional<Register> guard;
  Site site;
  uint32_t operations = 0;  // Floating-point ones, for the profile.
  // Whether what it writes is used only where its guard holds, so that the old value is of no use.
  bool is_fresh = false;
};

struct Uses {
  std::vector<Operand> read;
  std::vector<Register> written;
};
[[nodiscard]] Uses uses_of(const Instruction& instruction);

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
  std::vector<Variable> variables;
  std::vector<std::string> sources{std::string()};  // As in a KernelSummary.
  Listing listing = Listing::kPtx;
  std::vector<KernelSummary::TensorMap> tensor_maps;

  Register new_register(Type type = {});
  // "PTX line 31 (scale.cu:7)"
  [[nodiscard]] std::string describe(Site site) const;
};

}  // namespace reprise::ir
