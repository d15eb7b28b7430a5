// Copies the ranks' output files to our own stdout and stderr, in whole lines, as they grow.
//
// The number of lines delivered from each file is kept in the job directory, and that many are
// passed over when the file is written again. So across rollbacks and runs no line is missing, and
// one is repeated only if we are killed between delivering it and counting it. Thread-safe.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/base/fd.h"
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
  Status sync() const;

  // Delivers what is there, then cuts each rank's files back. Nothing may be writing to them. With
  // `deliver_again`, lines written after the cut are delivered even if their like have been.
  Status cut_back(const std::vector<msg::OutputSizes>& sizes, bool deliver_again);

  // Delivers what is there. An unfinished last line is held back unless `job_over`.
  void drain(bool job_over);

 private:
  struct Stream {
    Fd file;
    int destination;
    uint64_t delivered_lines = 0;
    uint64_t offset = 0;      // Read so far.
    uint64_t read_lines = 0;  // Whole ones, likewise.
    std::string unfinished;
  };

  explicit OutputRelay(JobPaths paths) : paths_(std::move(paths)) {}
  void follow();
  void pump(Stream& stream, bool deliver);
  void save_count(const Stream& stream);

  const JobPaths paths_;
  Fd counts_;
  std::vector<Stream> streams_;  // Each rank's stdout, then its stderr.
  std::vector<Fd> verdicts_;
  std::mutex mutex_;
  std::condition_variable closed_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace reprise::coordinator
