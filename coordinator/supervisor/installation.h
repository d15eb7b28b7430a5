// Where Reprise's own parts, and the programs that it runs, are.
#pragma once

#include <string>
#include <utility>

#include "common/base/result.h"

namespace reprise {

// The absolute path of what `execvp` would run.
Result<std::string> find_program(const std::string& name);

class Installation {
 public:
  // From the path of the running program, PREFIX/bin/reprise.
  static Result<Installation> locate();

  // The path of a part, such as "libexec/reprise/reprise-agent", if it is there.
  [[nodiscard]] Result<std::string> part(const std::string& relative) const;
  [[nodiscard]] std::string program() const { return prefix_ + "/bin/reprise"; }
  // The one that came with Reprise, if one did, and else the system's.
  [[nodiscard]] Result<std::string> mpirun() const;

 private:
  explicit Installation(std::string prefix) : prefix_(std::move(prefix)) {}

  std::string prefix_;
};

}  // namespace reprise
