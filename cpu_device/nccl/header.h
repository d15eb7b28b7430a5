// NCCL's declarations, made visible so that our definitions of them are exported.
#pragma once

#include "cpu_device/shared/headers.h"

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop
