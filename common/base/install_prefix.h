// Where Reprise is. An installed tree and the build folder are laid out alike, and no program holds
// a path of either, so both can be moved.
#pragma once

#include <string>

#include "common/base/result.h"

namespace reprise {

// Under the prefix.
inline constexpr const char* kMainProgram = "bin/reprise";
// All the files of Reprise that an application's processes map.
inline constexpr const char* kRuntimeFolder = "lib/reprise";

// The nearest folder above the running program that has libexec/reprise.
Result<std::string> install_prefix();

// The path of a part, such as "libexec/reprise/reprise-agent", if it is there.
Result<std::string> installed_part(const std::string& relative);

}  // namespace reprise
