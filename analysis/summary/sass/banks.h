// What a kernel reads from its constant banks. Bank 0 holds the arguments and what the driver
// says of the launch, bank 2 the compiler's constants, bank 3 the __constant__ variables, and
// bank 4 the addresses of variables and functions.
#pragma once

#include "analysis/binary/cubin.h"
#include "analysis/summary/sass/pairs.h"

namespace reprise::sass {

class Banks {
 public:
  // Adds the arguments to `lowered`, and later the variables that are used. Throws NotUnderstood
  // for an architecture whose bank 0 is not known.
  Banks(const binary::Cubin& cubin, const binary::Cubin::Kernel& kernel, Terms& terms, Pairs& pairs,
        ir::Kernel& lowered);

  // Up to 32 bits at a fixed offset.
  Term read(unsigned bank, uint64_t offset, Type type);
  // At a computed offset, in a bank other than 0.
  Term read_somewhere(unsigned bank, Term offset, uint8_t bits);
  // Where an offset in bank 0 is among the arguments, in 64 bits, if it counts from one of them.
  std::optional<Term> among_arguments(Term offset);
  // The condition that a value from a table in bank 2 is this one. Empty if it is from none.
  std::optional<Term> is_entry(Term loaded, uint32_t value);
  // For an operand that the loader fills in, as "32@lo(table)", if it names a __device__ variable.
  std::optional<Term> half_of_address(std::string_view text);
  // The name of the function whose address this is, or nothing.
  [[nodiscard]] std::string function_at(Term address) const;

  struct Tensor {
    Term condition;
    Term first;
    Term size_bytes;
  };
  // Those that the map at a generic address may describe. Empty unless it is among the arguments.
  std::vector<Tensor> tensors_at(Term address);

  // All of a block's shared memory is one variable, and so is a thread's stack.
  [[nodiscard]] Term shared_memory() const { return shared_memory_; }
  [[nodiscard]] Term stack() const { return stack_; }
  // Whether generic addresses may lead to the stack.
  [[nodiscard]] bool is_stack_exposed() const { return is_stack_exposed_; }
  Term window(ir::Space space);

 private:
  // Offsets in bank 0.
  struct Layout {
    uint32_t block_size;
    uint32_t grid_size;
    uint32_t stack;
    uint32_t local_window;
    std::optional<uint32_t> shared_window;
    std::optional<uint32_t> arguments_window;
    // Of what else is the same in each run of a launch, as a cluster's size is.
    std::vector<std::pair<uint32_t, uint32_t>> steady_ranges;
  };

  using Cases = std::map<uint64_t, Term>;  // Values, each with its condition.

  static Layout layout_of(unsigned arch);
  bool add_cases(Term term, Term condition, Cases& cases, int depth);
  Term variable(ir::Space space, const binary::Cubin::Symbol& symbol);
  Term read_argument(uint64_t offset, Type type);
  Term read_word(unsigned bank, uint64_t offset);
  Term read_launch(uint64_t offset);
  Term read_variables(uint64_t begin, uint64_t end, std::vector<Term> sources, uint8_t bits);
  Term read_address(uint64_t offset);

  const binary::Cubin& cubin_;
  const binary::Cubin::Kernel& kernel_;
  Terms& terms_;
  Pairs& pairs_;
  ir::Kernel& lowered_;
  Layout layout_;
  uint64_t arguments_end_ = 0;
  std::map<std::string, uint32_t> variables_;
  Term shared_memory_;
  Term stack_;
  bool is_stack_exposed_ = false;
  std::map<std::pair<unsigned, uint64_t>, Term> words_;
  std::map<uint64_t, Term> addresses_;
  std::map<Term, std::string> functions_;
  std::map<Term, Term> table_offsets_;
};

}  // namespace reprise::sass
