// Remembers probes' findings for one user and one set-up of a machine. It only saves time: a cache
// that is missing, damaged or unwritable makes the probes run again.
#pragma once

#include <optional>
#include <string>

#include "coordinator/probes/finding.h"

namespace reprise {

class ProbeCache {
 public:
  // `key` names all that the findings depend on.
  explicit ProbeCache(const std::string& key);

  // A failure may come from a passing cause, such as a full GPU, and so is kept only for an hour.
  [[nodiscard]] std::optional<Finding> find(const std::string& name) const;
  void keep(const std::string& name, const Finding& finding) const;

 private:
  std::string key_;
  std::string folder_;  // Empty if there is none that can be trusted.
};

}  // namespace reprise
