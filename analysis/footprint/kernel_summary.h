// What a kernel does to global memory, as expressions over its arguments and launch shape.
//
// Expressions form a graph in which operands come before their users. A value is an integer modulo
// 2^64. Addition and multiplication need no type; every other operation reads the low bits of its
// operands as its own type says, which is where wrap-around shows.
#pragma once

#include <string>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {
namespace expression {

using NodeId = uint32_t;

// Bounds the evaluator's recursion, which runs on the application's stack.
constexpr uint32_t kMaxDepth = 250;

struct Type {
  uint8_t bits = 64;
  uint8_t is_signed = 0;

  bool operator==(const Type&) const = default;
};

// The `value` of a kThread is one of these plus the axis. Loop counters are numbered after them.
constexpr uint32_t kThreadInBlock = 0;
constexpr uint32_t kBlockInGrid = 3;
constexpr uint32_t kThreadInGrid = 6;
constexpr uint32_t kFirstCounter = 9;
// The same for a kShape.
constexpr uint32_t kBlockSize = 0;
constexpr uint32_t kGridSize = 3;

// In order of the number of operands.
enum class Op : uint8_t {
  kConstant,
  kArgument,  // The bytes at offset `value`.
  kShape,
  kThread,
  kOpaque,  // Any value.

  kCounter,  // Counter number `value`, which takes each value from 0 to its operand.
  kExtend,

  kAdd,
  kMultiply,
  kDivide,
  kRemainder,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kLess,  // 1 or 0.
  kEqual,
  // Of IEEE numbers of 32 or 64 bits. 0 if either is NaN. The device may take a subnormal for zero.
  kFloatLess,
  kFloatEqual,

  kSelect,  // The second operand if the first is 1, the third if it is 0.
  kDecide,  // A kSelect that is a node of a decision diagram, and so is 1 or 0 itself.
  // Of (start, step, bound): the least k for which start + k * step does not stand in the relation
  // to the bound. That sum wraps at |value| bits, and is signed if `value` is negative.
  kCountBelow,
  kCountAtMost,
  kCountAbove,
  kCountAtLeast,
  kCountUnequal,
};

constexpr size_t operand_count(Op op) {
  if (op < Op::kCounter) return 0;
  if (op < Op::kAdd) return 1;
  return op < Op::kSelect ? 2 : 3;
}

struct Node {
  Op op = Op::kConstant;
  Type type;
  uint8_t depth = 0;  // 0 without operands, and otherwise more than theirs.
  NodeId operands[3] = {};
  int64_t value = 0;

  [[nodiscard]] std::span<const NodeId> inputs() const { return {operands, operand_count(op)}; }
  bool operator==(const Node&) const = default;
};

}  // namespace expression

// A kernel's floating-point operations. Nothing but the profile depends on this.
struct Arithmetic {
  // Made by each thread, for each value of the counters, if the guard is 1.
  struct Term {
    expression::NodeId guard = 0;
    uint32_t operations = 0;
    std::vector<expression::NodeId> counters;
  };

  bool known = false;
  std::vector<expression::Node> nodes;
  std::vector<Term> terms;
};

// What a kernel was analysed from.
enum class Listing : uint8_t { kPtx, kSass };

// "PTX line 31", or for the instruction at that offset in its function, "SASS offset 0x1f0".
[[nodiscard]] std::string place_in(Listing listing, uint32_t line);

struct KernelSummary {
  // What addresses are relative to: a 64-bit argument, a member of one, or a module variable.
  struct Pointer {
    uint32_t argument_offset = 0;
    std::string name;    // For the user.
    std::string symbol;  // The variable's name in the module. Empty for an argument.
  };

  // Made by each thread, for each value of the loop counters, if the guard is 1.
  struct Access {
    enum Trait : uint32_t {
      kReads = 1,  // Bytes that the launch is not known to have written before.
      kWrites = 2,
      kIndexed = 4,     // By a loaded index, so trusted to stay in the pointer's allocation.
      kUnsteady = 8,    // A write whose guard or offset depends on data or on scheduling.
      kScheduled = 16,  // One where it may be scheduling.
      kTrusted = 32,    // A read that steers an indexed write.
      // No access, but the place that a loaded index counts from, if an argument may have moved it
      // to another allocation.
      kAnchor = 64,
      kStray = 128,  // Not through this pointer, but through one that is not known.
    };
    uint32_t pointer = 0;
    expression::NodeId guard = 0;
    expression::NodeId offset = 0;
    uint32_t size_bytes = 0;
    uint32_t traits = 0;
    uint32_t line = 0;    // Of the instruction, as place_in() takes it.
    uint32_t source = 0;  // An index into `sources`.

    bool operator==(const Access&) const = default;
  };

  // A tensor map among the arguments. Whoever evaluates the summary adds two 64-bit words to the
  // arguments for it: the first address of the tensor that it describes, and how many bytes from
  // there it spans. The accesses through the map are relative to those.
  struct TensorMap {
    uint32_t argument_offset = 0;
    uint32_t bounds_offset = 0;  // Of the two words, which is past the kernel's own arguments.
  };

  // For whom its atomic operations must be atomic. Known even for most kernels not understood.
  enum class Atomics : uint8_t { kUnseen, kWithinDevice, kSystemWide };

  // Why the kernel is not understood. Empty if it is.
  std::string unknown_reason = "the kernel has not been analysed";
  bool deterministic = false;
  std::vector<expression::Node> nodes;
  std::vector<Pointer> pointers;
  std::vector<Access> accesses;
  // Each is "file:line". The first is empty, for code without line information.
  std::vector<std::string> sources{std::string()};
  Listing listing = Listing::kPtx;
  std::vector<TensorMap> tensor_maps;
  Atomics atomics = Atomics::kUnseen;
  Arithmetic arithmetic;

  static KernelSummary unknown(std::string reason);

  // The bytes may reach an interceptor of an earlier build. kernel_summary.cc says what follows.
  [[nodiscard]] Bytes serialize() const;
  // What it accepts is safe to evaluate.
  static Result<KernelSummary> parse(ByteView bytes);
};

}  // namespace reprise
