// Restoring a checkpoint runs its code, so a job trusts only what nobody else could have written.
#pragma once

#include <string>

#include "common/base/result.h"

namespace reprise {

// Refuses a path that another user owns or can write, and a link that another user has made. One
// that does not exist is no error. `flag` is the option that names another.
Status check_private(const std::string& path, const char* flag);

}  // namespace reprise
