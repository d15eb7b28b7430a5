#include "checkpoint/catalog/collect_job.h"

#include "checkpoint/process/file_journal.h"

namespace reprise {

Result<Collected> collect_job(const JobPaths& paths, size_t keep, Compaction compaction,
                              HostFiles* hosts) {
  const Store store(paths.store(), hosts);
  Collected collected = REPRISE_TRY(store.collect(keep, compaction));
  const std::vector<uint64_t> kept = REPRISE_TRY(store.list());
  if (!kept.empty()) REPRISE_TRY(FileJournal(paths.file_journal()).forget_before(kept.front()));
  return collected;
}

}  // namespace reprise
