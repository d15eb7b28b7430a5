// Saves the TCP sockets of a tree that has been dumped and is still frozen.
#pragma once

#include <sys/types.h>

#include <string>

#include "checkpoint/process/sockets/exchange.h"
#include "checkpoint/process/sockets/sockets.h"

namespace reprise::sockets {

// For the descendants of `root`. A rank that has no such socket trades nothing, and one that has
// waits until every rank is frozen. The sockets are left as they were, unless `spoiled` is set:
// then the application must not run again.
Result<std::vector<msg::SavedSocket>> capture(pid_t root, const std::string& image_dir,
                                              Exchange& exchange, bool& spoiled);

}  // namespace reprise::sockets
