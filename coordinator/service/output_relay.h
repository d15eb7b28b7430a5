// Copies the ranks' output files to our own stdout and stderr, in whole lines, as they grow.
//
// The number of lines delivered from each file is kept in the job directory, and that many are
// passed over when the file is written again. So across rollbacks and runs no line is missing, and
// one is repeated only if we are killed between delivering it and counting it. But a line that
// differs from the one delivered in its place in more than its numbers, which may be timings, is
// delivered. A carriage return ends a line too. Thread-safe.
//
// A rank sees a peer die before we hear of it, and may print what no undisturbed run would. So
// lines are delivered a moment late, and not at all if they are in doubt by then and are cut back.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/base/fd.h"
#include "common/base/function_ref.h"
#include "common/protocol/image.h"
#include "common/protocol/job_paths.h"

namespace reprise::coordinator {

class OutputRelay {
 public:
  static Result<std::unique_ptr<OutputRelay>> start(const JobPaths& paths, uint32_t ranks,
                                                    int stdout_fd, int stderr_fd);
  ~OutputRelay();

  // Whether the rank's files still hold all that a checkpoint counted in them.
  Status check(uint32_t rank, const msg::OutputSizes& sizes) const;
  // Makes what the files hold durable.
  // On the same thread as cut_back().
  Status sync();

  // Until trust(), delivers only the lines of the rank at fault. Neither call waits.
  void doubt_all_but(std::optional<uint32_t> rank) { trusted_ = rank.value_or(kNoRank); }
  void trust() { trusted_ = kAllRanks; }

  // Delivers what is there, then cuts each rank's files back. Nothing may be writing to them. With
  // `deliver_again`, lines written after the cut are delivered even if their like have been.
  Status cut_back(const std::vector<msg::OutputSizes>& sizes, bool deliver_again);

  // Delivers what is there. An unfinished last line is held back unless `job_over`.
  void drain(bool job_over);
  // Whether a write has failed, other than because its reader had gone.
  [[nodiscard]] bool lost_lines() const { return lost_lines_; }

 private:
  static constexpr uint32_t kAllRanks = UINT32_MAX;
  static constexpr uint32_t kNoRank = UINT32_MAX - 1;

  struct Likeness {
    size_t exact;
    size_t without_numbers;
  };
  struct Stream {
    std::string path;
    Fd file;
    int destination;
    uint64_t delivered_lines = 0;
    uint64_t offset = 0;      // Read so far.
    uint64_t read_lines = 0;  // Whole ones, likewise.
    std::string unfinished;
    std::map<uint64_t, Likeness> undone;  // Delivered lines that were cut back, by number.
    bool failed = false;
    uint64_t seen_bytes = 0;  // The file's size, which is delivered when it is due.
    Deadline due{};
  };

  explicit OutputRelay(JobPaths paths) : paths_(std::move(paths)) {}
  void follow();
  static Likeness likeness_of(std::string_view line);
  // Shows `take` each line that has been finished since the last call, with its number and its end.
  static void read_lines(Stream& stream, uint64_t most_bytes,
                         FunctionRef<void(uint64_t, uint64_t, std::string_view)> take);
  void pump_when_due(Stream& stream);
  void pump(Stream& stream, uint64_t most_bytes = UINT64_MAX);
  [[nodiscard]] bool is_in_doubt(const Stream& stream) const;
  bool is_replay(Stream& stream, uint64_t number, std::string_view line);
  void deliver(Stream& stream, std::string_view text);
  void save_count(const Stream& stream);

  const JobPaths paths_;
  Fd counts_;
  std::vector<Stream> streams_;  // Each rank's stdout, then its stderr.
  std::vector<Fd> verdicts_;
  std::map<int, uint64_t>
      synced_bytes_;  // By descriptor. Until they are cut back, files only grow.
  std::mutex mutex_;
  std::condition_variable closed_;
  bool closing_ = false;
  bool told_difference_ = false;
  std::atomic<bool> lost_lines_ = false;
  std::atomic<uint32_t> trusted_ = kNoRank;
  std::thread thread_;
};

}  // namespace reprise::coordinator
