#include "checkpoint/process/inspection.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <set>
#include <sstream>

#include "common/base/directory.h"
#include "common/base/files.h"

namespace reprise {
namespace {

struct Process {
  std::string folder;
  std::string maps;
};

struct Descriptor {
  std::string link;
  std::string path;
  bool has_name;
  bool append_only;
};

// All but init, and zombies, which hold nothing.
Result<std::vector<Process>> list_processes(const std::string& proc_dir) {
  std::vector<Process> processes;
  for (const std::string& name : REPRISE_TRY(list_directory(proc_dir))) {
    if (name == "1" || name.find_first_not_of("0123456789") != std::string::npos) continue;
    std::string folder = fmt::format("{}/{}", proc_dir, name);
    std::string maps = REPRISE_TRY(read_file(folder + "/maps"));
    if (!maps.empty()) processes.push_back({std::move(folder), std::move(maps)});
  }
  return processes;
}

// Those of regular files that can be written through.
Result<std::vector<Descriptor>> list_descriptors(const Process& process) {
  std::vector<Descriptor> descriptors;
  for (const std::string& number : REPRISE_TRY(list_directory(process.folder + "/fd"))) {
    std::string link = fmt::format("{}/fd/{}", process.folder, number);
    struct stat info{};
    if (stat(link.c_str(), &info) != 0) return errno_error("cannot examine " + link);
    if (!S_ISREG(info.st_mode)) continue;
    std::string path = REPRISE_TRY(read_link(link));
    const std::string details =
        REPRISE_TRY(read_file(fmt::format("{}/fdinfo/{}", process.folder, number)));
    constexpr std::string_view kLabel = "flags:";
    const size_t label = details.find(kLabel);
    if (label == std::string::npos) return Error{"cannot tell how " + path + " is open"};
    const long flags = std::strtol(&details[label + kLabel.size()], nullptr, 8);
    if ((flags & O_ACCMODE) == O_RDONLY) continue;
    descriptors.push_back({std::move(link), std::move(path), info.st_nlink > 0,
                           (flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND)});
  }
  return descriptors;
}

bool is_memory(std::string_view path) {
  return path.starts_with("/memfd:") || path.starts_with("/dev/shm/") || path.starts_with("/SYSV");
}

struct SharedMapping {
  std::string range;
  std::string path;
  bool writable;
  dev_t device;
  ino_t inode;
};

// A line is "RANGE rwxs OFFSET DEVICE INODE PATH".
std::vector<SharedMapping> list_shared_mappings(const Process& process) {
  std::vector<SharedMapping> mappings;
  for (std::string_view rest = process.maps; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    const size_t space = line.find(' ');
    const std::string_view access = line.substr(space + 1, 4);
    const size_t slash = line.find('/');
    if (!access.ends_with('s') || slash == std::string_view::npos) continue;
    // The kernel's name for anonymous shared memory, which CRIU saves.
    if (line.substr(slash) == "/dev/zero (deleted)") continue;
    // Here addresses are padded with zeros, and in map_files they are not.
    const std::string range(line.substr(0, space));
    char* dash = nullptr;
    const uint64_t begin = std::strtoull(range.c_str(), &dash, 16);
    std::istringstream numbers{std::string(line.substr(space + 1 + access.size()))};
    uint64_t offset = 0;
    unsigned major = 0;
    unsigned minor = 0;
    char colon = 0;
    ino_t inode = 0;
    numbers >> std::hex >> offset >> major >> colon >> minor >> std::dec >> inode;
    mappings.push_back({fmt::format("{:x}-{:x}", begin, std::strtoull(dash + 1, nullptr, 16)),
                        std::string(line.substr(slash)), access[1] == 'w', makedev(major, minor),
                        inode});
  }
  return mappings;
}

// The path of the file that can be changed through the mapping, if the journal can cover it.
Result<std::optional<std::string>> written_through(const Process& process,
                                                   const SharedMapping& mapping) {
  using MaybePath = std::optional<std::string>;
  if (is_memory(mapping.path)) return MaybePath();
  // The link's mode tells how the file was opened, which is what mprotect goes by.
  const std::string link = fmt::format("{}/map_files/{}", process.folder, mapping.range);
  struct stat info{};
  if (lstat(link.c_str(), &info) != 0) return errno_error("cannot examine " + link);
  if ((info.st_mode & S_IWUSR) == 0) return MaybePath();
  const std::string path = REPRISE_TRY(read_link(link));
  const bool has_name = !path.ends_with(" (deleted)");
  if (has_name && file_journal::holds_job_files(path) && lstat(path.c_str(), &info) == 0 &&
      S_ISREG(info.st_mode)) {
    return MaybePath(path);
  }
  if (!mapping.writable) return MaybePath();
  // CRIU would give each rank a copy of its own of a removed file.
  return Error{
      fmt::format("the application has {} mapped shared and writable, which cannot be rolled back",
                  path),
      has_name ? "map it read-only or private" : "remove the file only after unmapping it"};
}

// `source` opens the file.
Status add_synced(std::vector<OpenFile>& files, const std::string& source, const std::string& path,
                  bool append_only) {
  const Fd fd = REPRISE_TRY(open_file(source, O_RDONLY));
  struct stat info{};
  if (fstat(fd.get(), &info) != 0) return errno_error("cannot examine " + path);
  const OpenFile file{path, append_only, info.st_ino};
  if (std::find(files.begin(), files.end(), file) != files.end()) return {};
  if (fdatasync(fd.get()) != 0) return errno_error("cannot sync " + path);
  files.push_back(file);
  return {};
}

// A link in fd/ or map_files/ has the mode that its file was opened in.
bool is_for_writing(const std::string& link) {
  struct stat info{};
  return lstat(link.c_str(), &info) == 0 && (info.st_mode & S_IWUSR) != 0;
}

void add_memory(std::vector<HeldMemory>& held, const Process& process) {
  struct stat info{};
  for (const SharedMapping& mapping : list_shared_mappings(process)) {
    if (!is_memory(mapping.path)) continue;
    const std::string link = fmt::format("{}/map_files/{}", process.folder, mapping.range);
    held.push_back({mapping.path, mapping.device, mapping.inode, is_for_writing(link),
                    stat(link.c_str(), &info) != 0});
  }
  const Result<std::vector<std::string>> numbers = list_directory(process.folder + "/fd");
  if (!numbers) return;
  for (const std::string& number : *numbers) {
    const std::string link = fmt::format("{}/fd/{}", process.folder, number);
    const Result<std::string> path = read_link(link);
    if (path && is_memory(*path) && stat(link.c_str(), &info) == 0 && S_ISREG(info.st_mode)) {
      held.push_back({*path, info.st_dev, info.st_ino, is_for_writing(link), false});
    }
  }
}

}  // namespace

Status check_restorable(const std::string& proc_dir) {
  for (const Process& process : REPRISE_TRY(list_processes(proc_dir))) {
    for (const SharedMapping& mapping : list_shared_mappings(process)) {
      REPRISE_TRY(written_through(process, mapping));
    }
  }
  return {};
}

Result<std::vector<std::string>> code_mapped_in(const std::string& proc_dir) {
  std::set<std::string> paths;
  for (const Process& process : REPRISE_TRY(list_processes(proc_dir))) {
    std::istringstream lines(process.maps);
    for (std::string line; std::getline(lines, line);) {
      const size_t slash = line.find('/');
      if (slash == std::string::npos || line.compare(line.find(' '), 5, " r-xp") != 0) continue;
      const std::string path = line.substr(slash);
      if (!is_memory(path) && !path.ends_with(" (deleted)")) paths.insert(path);
    }
  }
  return std::vector(paths.begin(), paths.end());
}

Result<std::vector<HeldMemory>> memory_held_in(const std::string& proc_dir) {
  std::vector<HeldMemory> held;
  for (const Process& process : REPRISE_TRY(list_processes(proc_dir))) add_memory(held, process);
  return held;
}

std::vector<HeldMemory> memory_held_by(const std::string& folder) {
  std::vector<HeldMemory> held;
  if (Result<std::string> maps = read_file(folder + "/maps"))
    add_memory(held, {folder, maps.take()});
  return held;
}

Result<std::vector<OpenFile>> sync_written_files(const std::string& proc_dir) {
  std::vector<OpenFile> files;
  for (const Process& process : REPRISE_TRY(list_processes(proc_dir))) {
    for (const Descriptor& descriptor : REPRISE_TRY(list_descriptors(process))) {
      // CRIU puts a file with no name into the image.
      if (!descriptor.has_name || !file_journal::holds_job_files(descriptor.path)) continue;
      REPRISE_TRY(add_synced(files, descriptor.link, descriptor.path, descriptor.append_only));
    }
    for (const SharedMapping& mapping : list_shared_mappings(process)) {
      const std::optional<std::string> path = REPRISE_TRY(written_through(process, mapping));
      if (!path) continue;
      REPRISE_TRY(add_synced(files, *path, *path, false));
      // Only the mapping's link names the file itself: was that still the one at the path?
      if (REPRISE_TRY(written_through(process, mapping)) != path) {
        return Error{*path + " was renamed or removed while a frozen rank had it mapped"};
      }
    }
  }
  return files;
}

}  // namespace reprise
