#include "cli/chaos/leftovers.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <iterator>
#include <sstream>

#include "common/base/directory.h"
#include "common/base/files.h"

namespace reprise::cli::chaos {
namespace {

using Names = std::set<std::string>;

constexpr const char* kMemory = "/dev/shm";
// In which another program's shared memory may yet be opened or removed.
constexpr std::chrono::seconds kBenefitOfDoubt{2};

std::string text_of(const std::string& path) {
  const Result<std::string> text = read_file(path);
  return text ? *text : "";
}

Names paths_in(const std::string& folder) {
  Names paths;
  if (const auto names = list_directory(folder)) {
    for (const std::string& name : *names) paths.insert(fmt::format("{}/{}", folder, name));
  }
  return paths;
}

// The orphans of a run become our children.
Names own_children() {
  std::istringstream words(text_of(fmt::format("/proc/self/task/{}/children", getpid())));
  return {std::istream_iterator<std::string>(words), {}};
}

// Those that have a master came from outside our namespace.
Names own_mounts() {
  Names points;
  std::istringstream lines(text_of("/proc/self/mountinfo"));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string point;
    for (int field = 0; field < 5; ++field) fields >> point;
    if (line.find(" master:") == std::string::npos) points.insert(point);
  }
  return points;
}

Names without(Names names, const Names& old) {
  std::erase_if(names, [&](const std::string& name) { return old.contains(name); });
  return names;
}

bool may_be_anothers(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0 || info.st_uid != geteuid()) return true;
  for (const std::string& process : paths_in("/proc")) {
    if (text_of(process + "/maps").find(path) != std::string::npos) return true;
    for (const std::string& fd : paths_in(process + "/fd")) {
      if (const auto target = read_link(fd); target && target->starts_with(path)) return true;
    }
  }
  return false;
}

// As slaves, our mounts never reach the machine's. Shared again, they show one that escapes from
// a namespace of the job.
bool enter_own_mounts() {
  std::error_code error;
  const std::string size = fmt::format("size={}", std::filesystem::space(kMemory, error).available);
  return !error && unshare(CLONE_NEWNS) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_SHARED, nullptr) == 0 &&
         mount("tmpfs", kMemory, "tmpfs", MS_NOSUID | MS_NODEV, size.c_str()) == 0;
}

}  // namespace

Leftovers::Leftovers(std::string folder, bool isolate)
    : folder_(std::move(folder)), isolated_(isolate && enter_own_mounts()) {}

void Leftovers::note() {
  processes_ = own_children();
  memory_ = paths_in(kMemory);
  mounts_ = own_mounts();
}

Names Leftovers::new_memory(Children& children) const {
  Names paths = without(paths_in(kMemory), memory_);
  if (isolated_) return paths;
  std::erase_if(paths, may_be_anothers);
  const Deadline end = Clock::now() + kBenefitOfDoubt;
  while (!paths.empty() && Clock::now() < end) children.wait(end);
  std::erase_if(paths, may_be_anothers);
  return paths;
}

Result<std::string> Leftovers::clear(Children& children) const {
  std::vector<std::string> found;
  children.wait(Clock::now());  // Reaps those that have ended.
  for (const std::string& process : without(own_children(), processes_)) {
    const std::string name = text_of("/proc/" + process + "/comm");
    found.push_back("the process " + name.substr(0, name.find('\n')));
  }
  REPRISE_TRY(children.end_all());
  for (const std::string& point : without(own_mounts(), mounts_)) {
    if (!isolated_ && !point.starts_with(folder_)) continue;
    found.push_back("a mount on " + point);
    umount2(point.c_str(), MNT_DETACH);
  }
  for (const std::string& path : new_memory(children)) {
    found.push_back(path);
    if (isolated_) REPRISE_TRY(remove_tree(path));
  }
  return fmt::format("{}", fmt::join(found, ", "));
}

}  // namespace reprise::cli::chaos
