// Keeps one rank's standard output and error, exactly, in the job directory.
#pragma once

#include <array>
#include <vector>

#include "checkpoint/process/process_tree.h"
#include "common/base/fd.h"
#include "common/protocol/image.h"
#include "common/protocol/job_paths.h"

namespace reprise {

class Output {
 public:
  // Opens the files for appending, and makes new pipes to them.
  static Result<Output> open(const JobPaths& paths, uint32_t rank, bool verdicts);

  // For the application. We keep them open too, so the pipes never end.
  [[nodiscard]] std::vector<InheritedPipe> write_ends() const;
  [[nodiscard]] std::array<int, 2> read_ends() const;
  // The interceptor appends to this itself. -1 if verdicts are not kept.
  [[nodiscard]] int verdict_fd() const { return verdicts_.get(); }

  // How much each pipe holds now.
  [[nodiscard]] std::array<int, 2> waiting() const;
  // Moves that much into the files.
  Status drain(const std::array<int, 2>& waiting);
  Result<msg::OutputSizes> sizes() const;
  Status sync() const;

 private:
  struct Stream {
    Pipe pipe;
    Fd file;
  };

  std::array<Stream, 2> streams_;
  Fd verdicts_;
};

}  // namespace reprise
