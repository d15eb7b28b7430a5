// For tests only: keeps launches, with all that is needed to run each again outside its program.
//
// REPRISE_CPU_RECORD names an empty folder for one process. Its file `launches` gets a line for
// each launch that begins, of fields with a space between them:
//
//   launch KERNEL PTX GRID(3) BLOCK(3) SHARED_BYTES COOPERATIVE ARGUMENTS RANGE...
//   skipped KERNEL
//
// A RANGE is KIND BEGIN SIZE CONTENTS NAME. KIND is device, host or variable, and NAME is that of
// a variable, or "-". PTX, ARGUMENTS and CONTENTS name files in the folder, which equal bytes
// share.
//
// A kernel's launches after the first REPRISE_CPU_RECORD_EACH are skipped, and the process ends
// with status 0 after REPRISE_CPU_RECORD_UNTIL launches. By default there is neither limit.
// Everything here is called with the driver's mutex held, and ends the process if it cannot write.
#pragma once

#include <string_view>

#include "cpu_device/exec/program.h"

namespace reprise::cpu {

[[nodiscard]] bool is_recording();

// Tells the PTX that `program` was loaded from, and where its variables are.
void record_module(const exec::Program& program, std::string_view ptx,
                   const std::vector<DeviceAddress>& variables);

// Before the launch runs.
void record_launch(const exec::Program& program, const exec::Kernel& kernel,
                   const exec::Launch& launch, int device);

}  // namespace reprise::cpu
