// A seeded sequence of launches, copies and fills on a few buffers, in which one operation often
// reads or overwrites just what another touched. Undisturbed, every operation completes.
#pragma once

#include "tests/soundness/arguments.h"
#include "tests/soundness/region_checker.h"

namespace reprise::soundness {

struct Sequence {
  Memory memory;  // Before the first operation.
  std::vector<Operation> operations;
};

[[nodiscard]] Sequence generate_sequence(Dice& dice, Subject& subject,
                                         const GeneratedModule& module);

// A line for each operation.
[[nodiscard]] std::string describe(const Sequence& sequence, const GeneratedModule& module);

}  // namespace reprise::soundness
