// The coordinator's changes to the job directory, each ordered so that a crash at any point leaves
// a job that resumes correctly. Not thread-safe.
#pragma once

#include "checkpoint/process/file_journal.h"
#include "checkpoint/store/store.h"
#include "common/protocol/machines/coordinator_io.h"
#include "coordinator/service/output_relay.h"

namespace reprise::coordinator {

class JobDisk {
 public:
  struct Facts {
    uint32_t ranks = 1;
    bool has_committed = false;  // According to the event log.
    bool failed_before = false;  // So its output may now differ from what was delivered.
  };

  JobDisk(const JobPaths& paths, OutputRelay& output, Facts facts)
      : paths_(paths),
        store_(paths.store()),
        journal_(paths.file_journal()),
        output_(output),
        facts_(facts) {}

  // The beginning is chosen only for a job that has never committed a checkpoint. The oldest
  // checkpoint is never set aside, so a restore that failed for a passing reason can be tried
  // again.
  Result<StartPoint> prepare(const effect::Prepare& request);

  // Before anything else, if the local tier lies on several hosts.
  void reach(std::shared_ptr<HostFiles> hosts);
  [[nodiscard]] Result<Collected> collect(size_t keep, Compaction compaction) const;

  // Makes up for the copies of a checkpoint that a lost host took with it.
  Status renew_partners(uint64_t checkpoint) const;

  Status begin_journal(uint64_t cut);
  void reserve(uint64_t cut);
  Status commit(const effect::Commit& commit);

 private:
  Result<StartPoint> choose(const std::vector<uint64_t>& listed, uint64_t below) const;
  void find_fallbacks(const std::vector<uint64_t>& listed, StartPoint& point) const;
  Result<StartPoint> load(uint64_t checkpoint) const;

  JobPaths paths_;
  std::shared_ptr<HostFiles> hosts_;
  Store store_;
  FileJournal journal_;
  OutputRelay& output_;
  Facts facts_;
  Status reserved_;  // Of the latest cut.
};

}  // namespace reprise::coordinator
