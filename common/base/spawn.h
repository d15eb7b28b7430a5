// Starts a helper program: in a process group of its own, and with none of our signal settings or
// other descriptors. The caller waits for it. Safe in a process with threads.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/base/result.h"

namespace reprise {

// Its standard streams, as descriptors of ours.
struct Streams {
  int input;
  int output;
  int errors;
};

// The first word is a path.
Result<pid_t> spawn(std::vector<std::string> words, Streams streams);

}  // namespace reprise
