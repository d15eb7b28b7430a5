// Which Reprise this is. It is the library `build_info` and no part of `base`, so that a new commit
// links again only the programs that name it.
#pragma once

#include <string_view>

namespace reprise {

// Such as "0.1.0".
std::string_view version();

// Twelve hex digits, and "-modified" if a tracked file differed from that commit. It is "unknown"
// for a source tree that came neither from git nor from `git archive`.
std::string_view commit();

}  // namespace reprise
