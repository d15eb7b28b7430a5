#include "checkpoint/process/sharing.h"

#include <fmt/core.h>
#include <unistd.h>

#include <map>
#include <set>

#include "checkpoint/process/inspection.h"
#include "common/base/directory.h"

namespace reprise {
namespace {

constexpr const char* kSharingRemedy =
    "let each rank make its own, or share a file outside /dev/shm, which ranks may map together";

using Identity = std::pair<dev_t, ino_t>;

Error shared_with(const std::string& path, std::string_view other) {
  return Error{fmt::format("the application shares the memory {} with {}, so it cannot be restored",
                           path, other),
               kSharingRemedy};
}

// That rank may have been frozen, and the memory saved, before this one last wrote to it.
Status check_no_rank_made(const std::string& path, ino_t inode) {
  const std::string memory(shelf::kMemory);
  for (const std::string& name : REPRISE_TRY(list_directory(memory))) {
    const std::string record =
        fmt::format("{}{}{}{}/{}", memory, name, shelf::kName, shelf::kMade, inode);
    if (struct stat info{}; lstat(record.c_str(), &info) == 0) {
      return shared_with(path, "another rank");
    }
  }
  return {};
}

// For what the shelf does not answer for. Whether CRIU has saved a copy.
Result<bool> judge_unshelved(const HeldMemory& held) {
  const std::string& path = held.path;
  if (path.starts_with("/SYSV")) {
    return Error{"the application holds the System V memory " + path + ", which cannot be restored",
                 "use shm_open instead"};
  }
  if (path.starts_with("/memfd:") && held.is_hidden) {
    return Error{"the application has " + path + " mapped, which only root can restore",
                 "use shm_open instead, or run as root"};
  }
  if (path.ends_with(" (deleted)")) return true;
  if (path.find(shelf::kName) != std::string::npos) return shared_with(path, "another rank");
  REPRISE_TRY(check_no_rank_made(path, held.inode));
  if (held.is_writable) {
    return Error{
        fmt::format("the application can write to {}, which is not shared memory that it "
                    "made and cannot be rolled back",
                    path),
        "if nothing changes it, open it read-only and mark it so with chmod a-w; or keep it "
        "outside /dev/shm"};
  }
  // A file that is only read now may be written or removed later, and no journal would know.
  struct stat info{};
  if (stat(path.c_str(), &info) == 0 && (info.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0)
    return false;
  return Error{fmt::format("the application reads {}, which is not marked read-only, and a change "
                           "to it could not be rolled back",
                           path),
               "if nothing changes it, mark it so with chmod a-w; or keep it outside /dev/shm"};
}

std::string namespace_of(const std::string& process) {
  const Result<std::string> name = read_link(process + "/ns/pid");
  return name ? *name : "";
}

// Frozen ranks stay so until all are, so of two that share memory the later sees the earlier.
Status check_no_outsider_holds(const std::map<Identity, std::string>& copied,
                               const std::string& tree_root) {
  const std::string inside = namespace_of(tree_root + "/proc/1");
  for (const std::string& name : REPRISE_TRY(list_directory("/proc"))) {
    const std::string process = "/proc/" + name;
    if (std::atoi(name.c_str()) == 0) continue;
    // Those of other users are hidden from us.
    if (const std::string its = namespace_of(process); its.empty() || its == inside) continue;
    for (const HeldMemory& held : memory_held_by(process)) {
      const auto ours = copied.find({held.device, held.inode});
      if (ours != copied.end()) return shared_with(ours->second, "process " + name);
    }
  }
  return {};
}

}  // namespace

Status check_sharing(const std::string& tree_root, const std::string& shelf_path,
                     const std::vector<shelf::Record>& saved) {
  std::map<Identity, std::string> copied;
  std::set<std::string> judged;
  for (const shelf::Record& record : saved) {
    judged.insert(record.path);
    if (record.path.starts_with(shelf_path + shelf::kKills)) continue;
    copied[{record.info.st_dev, record.info.st_ino}] = record.path;
  }
  for (const shelf::Record& record : shelf::records_in(shelf_path + shelf::kBorrowed)) {
    REPRISE_TRY(check_no_rank_made(record.path, record.info.st_ino));
  }
  for (const HeldMemory& held : REPRISE_TRY(memory_held_in(tree_root + "/proc"))) {
    if (judged.contains(held.path)) continue;
    if (REPRISE_TRY(judge_unshelved(held))) copied[{held.device, held.inode}] = held.path;
  }
  return copied.empty() ? Status() : check_no_outsider_holds(copied, tree_root);
}

}  // namespace reprise
