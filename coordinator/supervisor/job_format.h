// The version of a job directory's format, which job.json records. A newer one is refused.
#pragma once

namespace reprise {

inline constexpr int kJobFormat = 1;

}  // namespace reprise
