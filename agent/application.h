// One rank's application and all that is saved with it: started, snapshotted, stored and restored.
#pragma once

#include <memory>
#include <optional>

#include "agent/local_tier.h"
#include "agent/memory/device_memory.h"
#include "agent/memory/restore.h"
#include "agent/memory/saver.h"
#include "agent/mpi/mpi_keeper.h"
#include "agent/network.h"
#include "agent/output.h"
#include "checkpoint/process/code_files.h"
#include "checkpoint/process/process_tree.h"
#include "common/protocol/job_paths.h"
#include "common/protocol/rank.h"

namespace reprise {

// Puts NAME=value in place of any setting of that name.
void set_variable(std::vector<std::string>& environment, const std::string& assignment);

class Application {
 public:
  // `environment` is the one that the launcher gave this rank.
  Application(msg::AgentSettings settings, std::vector<std::string> environment, MpiKeeper& mpi,
              LocalTier& tier, const std::string& host_address);

  [[nodiscard]] const JobPaths& paths() const { return paths_; }
  [[nodiscard]] DeviceMemory& memory() { return memory_; }
  [[nodiscard]] const LocalTier& tier() const { return tier_; }
  // For the first process that connects after a restore.
  std::vector<msg::DeviceMove> take_moves() { return std::exchange(moves_, {}); }
  // Each is null while there is none.
  [[nodiscard]] ProcessTree* tree() const { return tree_.get(); }
  [[nodiscard]] Output* output() { return output_ ? &*output_ : nullptr; }
  [[nodiscard]] const Saver* saver() const { return saver_.get(); }

  // From the checkpoint, or from the beginning.
  Status start(const msg::Start& start, sockets::Exchange& exchange, TransferWatcher watcher);
  // The restore is not over until the application has run its recipe, and that has been checked.
  [[nodiscard]] bool awaits_recipe() const { return half_restored_.has_value(); }
  Status finish_restore();
  void kill();

  // The steps of a checkpoint, in order.
  Status capture(const msg::Quiet& memory, uint64_t messages);
  Result<msg::Offer> freeze(uint64_t cut, bool attached, const msg::Progress& progress,
                            sockets::Exchange& exchange);
  Status save(const msg::Save& save);
  // Once the saver is done.
  Result<msg::RankImage> finish_save();
  void cancel_save();

 private:
  Status start_anew();
  Result<std::string> runtime_for_loader();
  Status restore_from(uint64_t cut, msg::RankImage image, sockets::Exchange& exchange,
                      TransferWatcher watcher);

  msg::AgentSettings settings_;
  std::vector<std::string> environment_;
  MpiKeeper& mpi_;
  LocalTier& tier_;
  JobPaths paths_;
  std::string image_folder_;

  Network network_;
  DeviceMemory memory_;
  std::optional<Output> output_;
  std::unique_ptr<ProcessTree> tree_;
  std::vector<shelf::Record> files_in_memory_;  // Of the last tree: results, unless it rolls back.

  std::optional<msg::RankImage> half_restored_;
  std::vector<msg::DeviceMove> moves_;
  ChunkTable table_;
  msg::Outlook outlook_;
  Bytes mpi_state_;
  CodeFiles code_files_;
  CodeFiles::Stamps code_at_cut_;
  msg::RankImage at_cut_;  // The fields that the saver does not fill.
  std::unique_ptr<Saver> saver_;
};

}  // namespace reprise
