// Keeps local variables in registers, so that values can be followed through them. That is what
// carries pointers through the parameters of calls, and through the stack of unoptimised code.
#pragma once

#include "analysis/summary/ir.h"

namespace reprise::ir {

// A variable is promoted only if each use of its address is known, and each store is at a fixed
// offset. Loads at other offsets stay, and are told which registers they may choose from.
void promote_local_variables(Kernel& kernel);

}  // namespace reprise::ir
