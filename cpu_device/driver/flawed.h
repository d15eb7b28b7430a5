// What the flaws of shared/flaws.h do to the driver. Without a flaw, each of these does nothing.
// All but the last are called with the driver's mutex held.
#pragma once

#include "cpu_device/shared/flaws.h"
#include "cpu_device/shared/headers.h"

namespace reprise::cpu::flawed {

CUresult at_start();
// Before a context is made.
CUresult claim_device(int device);
void after_checkpoint();
CUresult before_restore();
[[nodiscard]] bool has_restored();
void after_fault();
// What an importer must have in common with the exporter.
[[nodiscard]] uint64_t visibility();
void in_forked_child();

}  // namespace reprise::cpu::flawed
