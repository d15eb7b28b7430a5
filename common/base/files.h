// Whole files by path. Errors name the path. What is created is private to the user.
#pragma once

#include <string>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {

Result<std::string> read_file(const std::string& path);

// Replaces `path` so that after a crash it holds either the old contents or the new, whole.
Status publish_file(const std::string& path, ByteView contents);

// Makes the creation, renaming and removal of entries in `path` durable.
Status sync_directory(const std::string& path);

// Makes `path` and any missing parents.
Status make_directories(const std::string& path);

// Whether somebody holds an exclusive flock on `path`. Asking takes a shared one for an instant.
[[nodiscard]] bool is_locked(const std::string& path);

// Removes `path` and all below it. A path that does not exist is no error.
Status remove_tree(const std::string& path);

}  // namespace reprise
