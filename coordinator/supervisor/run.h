// `reprise run`: starts or resumes a job, and launches it again for as long as that helps.
#pragma once

#include "coordinator/supervisor/run_options.h"

namespace reprise {

// Gives the exit status. All that can be checked is, before the job directory is touched. It takes
// over the process's signals and children, so call it once, before any thread exists.
Result<int> run_job(const RunFlags& flags);

}  // namespace reprise
