// Frees what a job's directory holds for checkpoints that are no longer wanted.
#pragma once

#include "checkpoint/store/store.h"
#include "common/protocol/job_paths.h"

namespace reprise {

// Store::collect, and then the part of the file journal that no remaining checkpoint needs.
Result<Collected> collect_job(const JobPaths& paths, size_t keep, Compaction compaction,
                              HostFiles* hosts = nullptr);

}  // namespace reprise
