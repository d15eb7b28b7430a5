// Unpredictable numbers from the kernel, for names and secrets.
#pragma once

#include <cstdint>

namespace reprise {

[[nodiscard]] uint64_t random_u64();

}  // namespace reprise
