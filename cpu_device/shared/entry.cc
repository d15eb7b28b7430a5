#include "cpu_device/shared/entry.h"

#include <unistd.h>

#include "common/base/log.h"

namespace reprise::cpu {

void unimplemented(const char* what) {
  say("the CPU device does not implement {}; run on a GPU (--device gpu), or avoid this call",
      what);
  _exit(kOwnFailureStatus);
}

}  // namespace reprise::cpu
