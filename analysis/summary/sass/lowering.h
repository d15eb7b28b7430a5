// SASS to IR, in three stages. Calls are inlined (flow.h). The instructions are run on terms, which
// gives each value one definition and puts 64-bit values and divisions together again (machine.h).
// The terms that matter are then written out (emitter.h), in much the form that PTX would have had.
#pragma once

#include "analysis/binary/cubin.h"
#include "analysis/binary/sass.h"
#include "analysis/summary/ir.h"

namespace reprise::sass {

// Throws NotUnderstood for any instruction that is not known, unless it cannot be reached.
[[nodiscard]] ir::Kernel lower(const binary::Cubin& cubin, const binary::Cubin::Kernel& kernel,
                               const Function& function);

}  // namespace reprise::sass
