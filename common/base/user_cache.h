// Where Reprise keeps what it could work out again, for all of a user's jobs on this host.
#pragma once

#include <string>

namespace reprise {

// $XDG_CACHE_HOME/reprise, ~/.cache/reprise or /tmp/reprise-cache-UID: the first that exists or can
// be made, and that only this user can write. Empty if there is none.
[[nodiscard]] std::string user_cache_folder();

}  // namespace reprise
