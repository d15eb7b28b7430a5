#include "common/base/privacy.h"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace reprise {
namespace {

// Many systems give each user a group of their own, and let it write.
bool is_own_group(gid_t id) {
  const passwd* user = getpwuid(geteuid());
  const group* found = getgrgid(id);
  if (user == nullptr || found == nullptr || user->pw_gid != id) return false;
  const std::string_view name = user->pw_name;
  for (char* const* member = found->gr_mem; *member != nullptr; ++member) {
    if (*member != name) return false;
  }
  return found->gr_name == name;
}

bool others_can_write(const std::string& path, const struct stat& info) {
  if ((info.st_mode & S_IWOTH) != 0) return true;
  if ((info.st_mode & S_IWGRP) == 0) return false;
  // With an access list, that bit is the most that anyone on the list may do.
  return !is_own_group(info.st_gid) ||
         getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
}

}  // namespace

Status check_private(const std::string& path, const char* flag) {
  constexpr const char* kWhy = "who could have a checkpoint run any code as you";
  struct stat link{};
  struct stat info{};
  if (lstat(path.c_str(), &link) != 0) return {};
  if (stat(path.c_str(), &info) != 0) info = {.st_uid = link.st_uid};
  if (const uid_t owner = link.st_uid != geteuid() ? link.st_uid : info.st_uid;
      owner != geteuid()) {
    return Error{fmt::format("{} belongs to user {}, {}", path, owner, kWhy),
                 fmt::format("run as that user, or name a directory of your own with {}", flag)};
  }
  if (others_can_write(path, info)) {
    return Error{
        fmt::format("{} can be written by others, {}", path, kWhy),
        fmt::format("if nobody has, use `chmod go-w` on it; or name another with {}", flag)};
  }
  return {};
}

}  // namespace reprise
