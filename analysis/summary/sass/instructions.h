// What instructions do to a Machine. None here changes the flow of control.
#pragma once

#include "analysis/summary/sass/machine.h"

namespace reprise::sass {

// Each lowers the machine's current instruction. It is false, and has changed no register, if that
// is not of its kind.
bool lower_integers(Machine& machine);
bool lower_logic(Machine& machine);
// Also whatever else only computes, as something obscure.
bool lower_floats(Machine& machine);
bool lower_warps(Machine& machine);
bool lower_memory(Machine& machine);
bool lower_transfers(Machine& machine);

// Whether it does nothing but compute from the thread's registers and from constants.
[[nodiscard]] bool only_computes(std::string_view opcode);

// Joins a comparison with the instruction's other predicate, and writes the results.
bool give_comparison(Machine& machine, const Fields& fields, Term holds);

Term global_address(Machine& machine, const Operand& operand);
Term shared_address(Machine& machine, const Operand& operand);

// For accesses that are not in order with the thread's others. A load gives something that depends
// on all that it reads.
Term load_detached(Machine& machine, ir::Space space, Term address, uint32_t size_bytes,
                   Term only_if = Terms::kTrue);
void store_detached(Machine& machine, ir::Space space, Term address, uint32_t size_bytes,
                    Term value);
// Of bytes that the sources choose in some way.
Term load_shared_somewhere(Machine& machine, std::vector<Term> sources);

}  // namespace reprise::sass
