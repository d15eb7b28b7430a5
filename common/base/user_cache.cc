#include "common/base/user_cache.h"

#include <fmt/core.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "common/base/files.h"

namespace reprise {
namespace {

// Another user must not be able to tell us that a path or a launch is safe.
bool is_own_folder(const std::string& path) {
  struct stat info{};
  return make_directories(path) && lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
         info.st_uid == geteuid() && (info.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
         access(path.c_str(), W_OK) == 0;
}

}  // namespace

std::string user_cache_folder() {
  std::vector<std::string> candidates;
  const passwd* user = getpwuid(geteuid());
  const char* home = std::getenv("HOME");
  if (home == nullptr && user != nullptr) home = user->pw_dir;
  if (const char* cache = std::getenv("XDG_CACHE_HOME"))
    candidates.push_back(cache + std::string("/reprise"));
  if (home != nullptr && access(home, W_OK) == 0)
    candidates.push_back(home + std::string("/.cache/reprise"));
  candidates.push_back(fmt::format("/tmp/reprise-cache-{}", geteuid()));
  for (const std::string& path : candidates) {
    if (path.starts_with('/') && is_own_folder(path)) return path;
  }
  return {};
}

}  // namespace reprise
