// NVIDIA's declarations, made visible so that our definitions of them are exported. A file that
// defines any of them includes this before anything else of NVIDIA's.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#include <cuda_runtime_api.h>
#pragma GCC visibility pop
