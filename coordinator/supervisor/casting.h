// What a job's ranks are: how many, what each runs, and what it is told of its place.
#pragma once

#include <string>
#include <vector>

#include "coordinator/supervisor/run_options.h"

namespace reprise {

struct Cast {
  // `is_launched` under another launcher. Without `quietly`, says what becomes of a torchrun.
  static Cast of(const RunFlags& flags, bool is_launched, bool quietly);

  // NAME=value, for the launcher and all below it.
  [[nodiscard]] std::vector<std::string> settings() const;

  std::string ranks;
  std::vector<std::string> command;
  std::vector<std::string> environment;     // NAME=value, alike in all ranks.
  std::vector<std::string> rank_variables;  // The names that each rank gets a value of its own for.
  bool replaces_torchrun = false;
};

}  // namespace reprise
