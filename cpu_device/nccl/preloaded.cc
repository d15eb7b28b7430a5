// A framework brings the NCCL that it was built against, and imports functions of it that ours may
// be too old to have. With both loaded, ours comes first and the other fills the gaps.

#include "cpu_device/shared/loaded.h"

namespace {

__attribute__((constructor)) void make_room_for_another_version() {
  if (!reprise::cpu::is_cuda_program()) reprise::cpu::give_up_soname();
}

}  // namespace
