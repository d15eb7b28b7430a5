// Text for the error codes of the driver and the runtime, which number their errors alike.
#pragma once

namespace reprise::cpu {

// The enumerator's name in this library's header, or null. Generated.
[[nodiscard]] const char* error_name(int code);

// CUDA's wording, which programs and their users search for, or else `fallback`.
[[nodiscard]] const char* error_description(int code, const char* fallback);

}  // namespace reprise::cpu
