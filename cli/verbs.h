// The verbs that act on a job's directory. Each prints its report on stdout and gives the exit
// status.
#pragma once

#include <optional>
#include <string>

#include "common/base/result.h"

namespace reprise::cli {

struct VerbFlags {
  std::string directory;
  bool json = false;
  bool stop = false;
  std::optional<std::string> keep;
  std::optional<std::string> watch;  // The period, if one was given.
  bool prometheus = false;
  bool needs = false;
};

Result<int> checkpoint(const VerbFlags& flags);
Result<int> status(const VerbFlags& flags);
Result<int> list(const VerbFlags& flags);
Result<int> collect(const VerbFlags& flags);
// 1 if anything is damaged.
Result<int> verify(const VerbFlags& flags);

}  // namespace reprise::cli
