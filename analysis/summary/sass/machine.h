// One thread's registers, holding terms, and the steps that it has made so far. A step is what must
// stay at its place: an access, a barrier, an exchange with other threads. Its registers are terms.
//
// The instructions are lowered against this. All of it is about the current one, and obeys its
// guard.
#pragma once

#include <set>

#include "analysis/binary/sass.h"
#include "analysis/summary/sass/banks.h"
#include "analysis/summary/sass/divisions.h"
#include "analysis/summary/sass/long_products.h"

namespace reprise::sass {

// After the registers come what a barrier has reduced, the mask of the last warp-wide wait, and
// words of the stack.
constexpr Slot kReduced = kRegisterCount;
constexpr Slot kWarpMask = kRegisterCount + 1;
constexpr Slot kFirstSpill = kRegisterCount + 2;

class Registers {
 public:
  Term operator[](Slot slot) const { return slot < values_.size() ? values_[slot] : Terms::kUnset; }
  void set(Slot slot, Term value);
  [[nodiscard]] Slot size() const { return values_.size(); }
  static constexpr uint8_t bits_of(Slot slot) {
    return slot >= kPredicates && slot < kRegisterCount ? 1 : 32;
  }

 private:
  std::vector<Term> values_;
};

// What one pass over a kernel leaves for the next.
struct Findings {
  // Whether the stack is stored to only at fixed offsets, so that its words can be registers.
  bool has_plain_stack = true;
  std::map<uint32_t, Slot> spills;              // By their offsets.
  std::map<uint32_t, std::set<Slot>> changing;  // In the loop that each block heads.
};

// The usual order of an instruction's operands.
struct Fields {
  std::vector<const Operand*> predicates_out;
  const Operand* to = nullptr;
  std::vector<const Operand*> in;
  std::vector<const Operand*> predicates_in;
};

struct Comparison {
  std::string relation;
  Term left;
  Term right;
};

class Machine {
 public:
  Machine(const binary::Cubin& cubin, const binary::Cubin::Kernel& kernel, Findings& findings);

  ir::Kernel lowered;  // All but its instructions.
  Terms terms;
  Pairs pairs{terms};
  Divisions divisions{terms, pairs};
  LongProducts products{terms, pairs};
  Banks banks;
  Findings& findings;
  Registers registers;
  std::vector<ir::Instruction> steps;
  // Those that may be of lower halves, by their results and the first letters of their relations.
  std::map<std::pair<Term, char>, Comparison> comparisons;

  void begin(const Instruction& instruction, bool is_in_long_division);
  [[nodiscard]] const Instruction& text() const { return *text_; }
  // Without the U of the uniform datapath's opcodes.
  [[nodiscard]] std::string_view opcode() const;
  [[nodiscard]] bool is(std::string_view wanted) const { return opcode() == wanted; }
  [[nodiscard]] bool is_in_long_division() const { return is_in_long_division_; }
  [[nodiscard]] Term guard() const { return guard_; }
  [[noreturn]] void refuse(std::string_view why = "is not modelled") const;

  [[nodiscard]] const Operand& operand(size_t index) const;
  // If it has no register for a result, its first predicates, up to that many, are its results.
  [[nodiscard]] Fields fields(std::optional<size_t> only_predicates = std::nullopt) const;

  // The bits of a register or constant, or of those that follow it, whatever marks the operand has.
  Term bare(const Operand& operand, unsigned index = 0);
  Term bare_pair(const Operand& operand);
  // These apply the marks.
  Term word(const Operand& operand);
  Term predicate(const Operand& operand);
  // Adds all that this many words of any kind of operand come from.
  void gather(const Operand& operand, unsigned words, std::vector<Term>& sources);
  Term read(Slot slot);
  // The sum in an operand's brackets, in 32 bits.
  Term narrow_address(const Operand& operand);
  // A block's number in its cluster.
  [[nodiscard]] Term cluster_rank() const { return cluster_rank_; }

  void write(Slot slot, Term value);
  void write(const Operand& to, Term value, unsigned index = 0);
  void write_pair(const Operand& to, Term whole, unsigned index = 0);
  // Gives each result something that is computed from the source.
  void write_obscure(const Fields& fields, unsigned words, Term source);

  [[nodiscard]] ir::Operand as_operand(Term term) const;
  // A result of the step that is added next.
  Term next_result(uint8_t bits) { return terms.result(steps.size(), bits); }
  void add_step(decltype(ir::Instruction::action) action, Term only_if = Terms::kTrue);
  // A value that depends on where and when it is made.
  Term pinned(ir::Origin origin, const std::vector<Term>& sources);
  void count(uint32_t operations);

  // Runs `body` only to see what it reads and writes, and makes all the latter obscure.
  void blur(const std::function<void()>& body);

 private:
  [[nodiscard]] Slot slot_of(const Operand& operand, unsigned index) const;
  Term noted(Term term);

  const Instruction* text_ = nullptr;
  bool is_in_long_division_ = false;
  Term guard_ = Terms::kTrue;
  Term cluster_rank_;
  std::optional<std::set<Term>> blurred_sources_;
  std::set<Slot> blurred_results_;
};

}  // namespace reprise::sass
