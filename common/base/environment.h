// This process's environment.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace reprise {

// Empty if it is not set.
[[nodiscard]] inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// As NAME=value.
[[nodiscard]] inline std::vector<std::string> whole_environment() {
  std::vector<std::string> settings;
  for (char** setting = environ; *setting != nullptr; ++setting) settings.emplace_back(*setting);
  return settings;
}

}  // namespace reprise
