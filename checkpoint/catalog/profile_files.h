// The files of a job's profile. The job needs none of them, so they are not synced, and readers
// take what is whole.
#pragma once

#include <optional>
#include <string>

#include "common/base/fd.h"
#include "common/base/function_ref.h"
#include "common/protocol/job_paths.h"
#include "common/protocol/trace.h"

namespace reprise {

class TraceWriter {
 public:
  // A file that reaches `most_bytes` replaces the one before it, so a rank keeps about twice that.
  TraceWriter(const JobPaths& paths, uint32_t rank, uint64_t most_bytes);

  Status append(const msg::TraceBlock& block);

 private:
  std::string folder_;
  std::string path_;
  uint64_t most_bytes_;
  Fd file_;
};

// Gives the blocks from the oldest on, and returns how many bytes were damaged or of another
// format.
Result<uint64_t> read_trace(const JobPaths& paths, uint32_t rank,
                            FunctionRef<void(msg::TraceBlock&)> visit);

Status write_step_shapes(const JobPaths& paths, const msg::StepShapes& shapes);
// Empty if there are none that can be read.
[[nodiscard]] msg::StepShapes read_step_shapes(const JobPaths& paths);

// When the coordinator was last seen, which tells when a job that left no word died.
Status write_sign_of_life(const JobPaths& paths, double unix_seconds);
[[nodiscard]] std::optional<double> read_sign_of_life(const JobPaths& paths);

// JSON, from the probe that measures them. Empty if there is none.
Status write_ceilings(const JobPaths& paths, const std::string& json);
[[nodiscard]] std::string read_ceilings(const JobPaths& paths);

}  // namespace reprise
