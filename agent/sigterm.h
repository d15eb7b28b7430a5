// A scheduler's SIGTERM does not end an agent: it is a request for a checkpoint.
#pragma once

#include <string>

namespace reprise {

// Before any other thread exists.
void catch_sigterm();
// From now on, the signal also makes this file, which tells the application that its own is no
// fault. That is done by the handler, since the agent may be in a long wait.
void mark_sigterm_at(std::string path);
[[nodiscard]] bool has_had_sigterm();

}  // namespace reprise
