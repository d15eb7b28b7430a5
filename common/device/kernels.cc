#include "common/device/kernels.h"

asm(".pushsection .rodata\n"
    "reprise_kernels_text:\n"
    ".incbin \"" REPRISE_KERNELS_PTX
    "\"\n"
    ".byte 0\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char reprise_kernels_text[];

namespace reprise {

const char* kernels_ptx() { return reprise_kernels_text; }

}  // namespace reprise
