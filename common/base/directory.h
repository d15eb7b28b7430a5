// Looking around the file system. Errors name the path.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"

namespace reprise {

// The names in `path` but "." and "..", in no order.
Result<std::vector<std::string>> list_directory(const std::string& path);

Result<std::string> read_link(const std::string& path);

}  // namespace reprise
