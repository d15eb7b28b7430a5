#include "cli/chaos/workspace.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "analysis/binary/elf.h"
#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "coordinator/supervisor/input.h"
#include "coordinator/supervisor/installation.h"

namespace reprise::cli::chaos {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPrefix = "reprise-chaos-";
constexpr uint64_t kMostInputBytes = 4 * kGiB;

// Whatever in the arguments could be a path: each whole, and its parts as in `--in=a` or `x <a`.
std::set<std::string> possible_paths(const std::vector<std::string>& command) {
  std::set<std::string> paths;
  for (size_t index = 1; index < command.size(); ++index) {
    const std::string& word = command[index];
    paths.insert({word, word.substr(word.find('=') + 1)});
    for (size_t at = 0; at < word.size();) {
      const size_t end = std::min(word.find_first_of(" \t\n=,:;&|<>()'\"", at), word.size());
      paths.insert(word.substr(at, end - at));
      at = end + 1;
    }
  }
  paths.erase("");
  return paths;
}

bool is_below_here(const fs::path& path) {
  return path.is_relative() && !path.empty() && *path.lexically_normal().begin() != "..";
}

// Nothing above a run's directory is copied, so such a path must lead to the original.
std::string anchored(const std::string& word) {
  const size_t start = word.starts_with('-') ? word.find('=') + 1 : 0;
  if (word.compare(start, 3, "../") != 0) return word;
  std::error_code error;
  return word.substr(0, start) + (fs::current_path(error) / word.substr(start)).string();
}

bool is_program(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

Error cannot_copy(const std::string& path, std::error_code error) {
  return {fmt::format("cannot copy {}: {}", path, error.message()),
          "make it readable, or name a directory with more room with --dir"};
}

// Links are followed, so that no run can write through one. Programs and libraries are linked to,
// since they find their own libraries by where they really are.
Status copy_input(const fs::path& from, const fs::path& to, uint64_t& total_bytes) {
  std::error_code error;
  const fs::file_status status = fs::status(from, error);
  if (from.filename().string().starts_with(kPrefix) || !fs::exists(status)) return {};
  if (fs::is_directory(status)) {
    REPRISE_TRY(make_directories(to));
    for (const std::string& name : REPRISE_TRY(list_directory(from)))
      REPRISE_TRY(copy_input(from / name, to / name, total_bytes));
    return {};
  }
  if (fs::exists(to, error)) return {};
  REPRISE_TRY(make_directories(to.parent_path()));
  if (!fs::is_regular_file(status) || binary::is_elf_file(from)) {
    fs::create_symlink(fs::absolute(from), to, error);
  } else if (total_bytes + fs::file_size(from, error) > kMostInputBytes) {
    return Error{fmt::format("with {}, each run would copy over 4 GiB of input", from.string()),
                 "name large inputs by absolute paths"};
  } else {
    total_bytes += fs::file_size(from, error);
    fs::copy_file(from, to, error);
  }
  if (error) return cannot_copy(from, error);
  return {};
}

fs::file_time_type written_at(const std::string& path) {
  std::error_code error;
  return fs::last_write_time(path, error);
}

}  // namespace

Workspace::~Workspace() {
  if (path_.empty()) return;
  for (const std::string& part : {current().path, path_ + "/inputs", preserved_ ? "" : path_}) {
    if (part.empty()) continue;
    if (const Status removed = remove_tree(part); !removed) say_line(removed.error().text());
  }
}

Status Workspace::open(const ChaosFlags& flags) {
  command_ = flags.command;
  std::ranges::transform(command_, command_.begin(), anchored);
  const std::string program = REPRISE_TRY(find_program(command_.front()));
  if (command_.front().find('/') != std::string::npos) command_.front() = program;

  constexpr const char* kRemedy = "name a writable directory with --dir";
  if (const Status made = make_directories(flags.directory); !made)
    return Error{made.error().cause, kRemedy};
  std::error_code error;
  std::string path = fs::canonical(flags.directory, error) / (std::string(kPrefix) + "XXXXXX");
  if (error || mkdtemp(path.data()) == nullptr)
    return errno_error("cannot write in " + flags.directory, kRemedy);
  path_ = path;
  REPRISE_TRY(keep_input(path_ + "/stdin"));
  return take_inputs(flags);
}

Status Workspace::take_inputs(const ChaosFlags& flags) {
  std::set<std::string> inputs;
  std::error_code error;
  for (const std::string& input : flags.inputs) {
    if (!is_below_here(input) || !fs::exists(input, error)) {
      return Error{fmt::format("--input {}: not a path below this directory", input),
                   "give a relative one that exists; the job reads absolute paths where they are"};
    }
    inputs.insert(input);
  }
  for (const std::string& word : possible_paths(command_)) {
    const fs::path path = fs::path(word).lexically_normal();
    if (word.starts_with("/dev/") && !word.starts_with("/dev/shm/")) continue;
    if (path.is_absolute() && !word.starts_with("/proc/")) outside_.push_back(path);
    if (is_below_here(path) && path != "." && fs::exists(path, error)) inputs.insert(path);
  }
  for (const std::string& word : possible_paths({"sh", flags.check})) {
    // Only the check's own programs: a result that lies here must not stand in for the run's.
    if (is_below_here(word) && is_program(word)) inputs.insert(fs::path(word).lexically_normal());
  }
  REPRISE_TRY(make_directories(path_ + "/inputs"));
  uint64_t total_bytes = 0;
  for (const std::string& input : inputs)
    REPRISE_TRY(copy_input(input, fs::path(path_) / "inputs" / input, total_bytes));
  if (!inputs.empty()) say("each run gets its own {}", fmt::join(inputs, ", "));
  return {};
}

std::string Workspace::input() const {
  std::error_code error;
  return fs::exists(path_ + "/stdin", error) ? path_ + "/stdin" : "/dev/null";
}

Result<RunFolder> Workspace::begin_run() {
  const RunFolder run = current();
  REPRISE_TRY(remove_tree(run.path));
  REPRISE_TRY(make_directories(run.outside()));
  std::error_code error;
  fs::copy(path_ + "/inputs", run.work(),
           fs::copy_options::recursive | fs::copy_options::copy_symlinks, error);
  if (error)
    return Error{"cannot fill " + run.work() + ": " + error.message(),
                 "name a directory with more room with --dir"};
  // Caches such as Python's hold their source's time.
  const std::string inputs = path_ + "/inputs";
  for (const auto& [path, time] : REPRISE_TRY(times_under({inputs})))
    fs::last_write_time(run.work() + path.substr(inputs.size()), time, error);
  outside_before_ = REPRISE_TRY(times_under(outside_));
  inputs_before_ = REPRISE_TRY(times_under({run.work()}));
  return run;
}

Result<Workspace::Times> Workspace::times_under(const std::vector<std::string>& paths) {
  constexpr size_t kMostFiles = 2'000'000;
  Times times;
  for (const std::string& path : paths) {
    std::error_code error;
    if (fs::is_regular_file(path, error)) times[path] = written_at(path);
    if (path == "/") continue;  // More likely a separator.
    for (fs::recursive_directory_iterator
             at(path, fs::directory_options::skip_permission_denied, error),
         end;
         at != end; at.increment(error)) {
      if (at->path().filename().string().starts_with(kPrefix)) at.disable_recursion_pending();
      if (at->is_regular_file(error) && !at->is_symlink(error))
        times[at->path()] = written_at(at->path());
      if (times.size() > kMostFiles)
        return Error{path + " has too many files to watch",
                     "name it in a script, and not in the command"};
    }
  }
  return times;
}

Status Workspace::end_run() {
  for (const auto& [path, time] : REPRISE_TRY(times_under(outside_))) {
    const auto before = outside_before_.find(path);
    if (before != outside_before_.end() && before->second == time) continue;
    const fs::path copy = current().outside() + path;
    REPRISE_TRY(make_directories(copy.parent_path()));
    if (std::error_code error; !fs::copy_file(path, copy, error)) return cannot_copy(path, error);
  }
  for (const auto& [path, time] : inputs_before_) {
    if (written_at(path) == time) continue;
    const fs::path mark =
        current().outside() + "/written anew" + path.substr(current().work().size());
    REPRISE_TRY(make_directories(mark.parent_path()));
    REPRISE_TRY(publish_file(mark, {}));
  }
  return {};
}

Result<RunFolder> Workspace::keep_run(const std::string& name) {
  const RunFolder kept{path_ + "/" + name};
  REPRISE_TRY(remove_tree(kept.path));
  if (rename(current().path.c_str(), kept.path.c_str()) != 0)
    return errno_error("cannot keep " + kept.path);
  return kept;
}

}  // namespace reprise::cli::chaos
