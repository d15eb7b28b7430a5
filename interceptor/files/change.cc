#include "interceptor/files/change.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/shelf.h"
#include "interceptor/files/shelving.h"

namespace reprise::file_hooks {
namespace {

using file_journal::Generation;
using MaybePath = std::optional<std::string>;

constexpr int kMaxLinks = 40;

// This also ends the recursion, when the journal's own writes come through the hooks.
bool in_journal(std::string_view path) {
  return path.starts_with(journal_dir()) && path.substr(journal_dir().size()).starts_with('/');
}

// The type bits of the mode, or 0 if nothing is there.
mode_t type_of(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 ? info.st_mode & S_IFMT : 0;
}

bool writable(const std::string& path) {
  return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

bool can_create(const std::filesystem::path& path) {
  return type_of(path) == 0 && writable(path.parent_path());
}

std::array<char, 32> descriptor_path(int fd) {
  std::array<char, 32> path{};
  fmt::format_to_n(path.data(), path.size() - 1, "/proc/self/fd/{}", fd);
  return path;
}

// The journal's form of the path, or nothing if it names no entry of any directory.
Result<MaybePath> resolve(Place place, bool follow) {
  std::filesystem::path path =
      place.directory_fd == AT_FDCWD ? "." : descriptor_path(place.directory_fd).data();
  path /= place.path;
  for (int links = 0; links < kMaxLinks; ++links) {
    if (!path.has_filename()) path = path.parent_path();
    if (!path.has_filename() || path.filename() == "." || path.filename() == "..") break;
    std::array<char, PATH_MAX> parent;
    if (realpath(path.parent_path().c_str(), parent.data()) == nullptr) {
      const Error error = errno_error("cannot resolve " + path.string());
      if (errno == ENOENT || access(path.parent_path().c_str(), X_OK) != 0) break;
      return error;
    }
    path = parent.data() / path.filename();
    if (!follow || type_of(path) != S_IFLNK) return MaybePath(path);
    const Result<std::string> target = read_link(path);
    if (target) path = path.parent_path() / *target;
  }
  return MaybePath();
}

// A handler runs with its signal blocked, unless it asked not to. It may have interrupted malloc.
bool may_be_in_signal_handler() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) != 0) continue;
    const bool was_reset = (action.sa_flags & SA_RESETHAND) != 0;
    if (!was_reset && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)) continue;
    if (sigismember(&blocked, number) == 1 || (action.sa_flags & SA_NODEFER) != 0) return true;
  }
  return false;
}

}  // namespace

template <typename Steps>
bool Change::record(Steps steps) {
  const int errno_before = errno;
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  bool allowed = false;
  try {
    Status status = journal_dir().empty() ? Status() : steps();
    if (!status) status = break_journal(status.error());
    allowed = status.ok();
    if (!allowed) say("refusing to change a file: {}", status.error().text());
  } catch (const std::exception& exception) {
    say_line(exception.what());
  }
  pthread_setcancelstate(cancel_state, nullptr);
  errno = allowed ? errno_before : EIO;
  return allowed;
}

Change::~Change() {
  const int errno_of_call = errno;
  if (!put_.empty() || !opened_.empty() || !closed_.empty() || !new_memory_.empty()) {
    (void)record([&] { return note_outcome(); });  // Too late to refuse.
  }
  errno = errno_of_call;
}

Status Change::note_outcome() {
  if (!new_memory_.empty()) shelving::note_made_file(new_memory_);
  if (!new_folder_.empty()) shelving::note_made_folder(new_folder_);
  for (const std::string& path : put_) REPRISE_TRY(generation_->trail(path).note_put());
  if (!opened_.empty()) REPRISE_TRY(generation_->trail(opened_).note_opened());
  // A close that goes unnoted is taken not to have happened, which is safe.
  if (closed_.empty() || !enter()) return {};
  if (!generation_->has_length(closed_) || generation_->has_whole(closed_)) return {};
  return generation_->trail(closed_).note_closed();
}

Status Change::save_for_put(const std::string& path) {
  REPRISE_TRY(generation_->save_whole(path));
  REPRISE_TRY(generation_->trail(path).note_putting());
  put_.push_back(path);
  return {};
}

Status Change::save_for_open(const std::string& path, int flags) {
  if ((flags & O_CREAT) != 0 && can_create(path)) return save_for_put(path);
  const bool exclusive = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  const int use = flags & (O_ACCMODE | O_APPEND | O_TRUNC);
  if (exclusive || (use & ~O_APPEND) == O_RDONLY || type_of(path) != S_IFREG || !writable(path)) {
    return {};
  }
  if (use == (O_WRONLY | O_APPEND)) {
    opened_ = path;
    return generation_->save_length(path);
  }
  REPRISE_TRY(generation_->save_whole(path));
  // A file that simply goes back to its copy needs no trail, and most have none.
  const bool has_trail = generation_->trail(path).exists() || generation_->has_length(path);
  return has_trail ? save_for_put(path) : Status();
}

// To the journal, a move removes every path at and below `from` and creates its like below `to`.
Status Change::save_for_move(const std::string& from, const std::string& to) {
  REPRISE_TRY(generation_->save_whole(from));
  REPRISE_TRY(save_for_put(to));
  if (type_of(from) != S_IFDIR) return {};
  for (const std::string& name : REPRISE_TRY(list_directory(from))) {
    REPRISE_TRY(save_for_move(fmt::format("{}/{}", from, name), fmt::format("{}/{}", to, name)));
  }
  return {};
}

Status Change::enter() {
  if (generation_) return {};
  REPRISE_TRY(gate_.hold());
  const std::vector<uint64_t> cuts = REPRISE_TRY(file_journal::list_cuts(journal_dir()));
  if (cuts.empty()) return Error{"the file journal in " + journal_dir() + " has not begun"};
  generation_ = Generation::of(journal_dir(), cuts.back());
  return {};
}

Status Change::break_journal(const Error& error) {
  REPRISE_TRY(enter());
  REPRISE_TRY(generation_->mark_broken(error.cause));
  say("{}; the job cannot roll back until its next checkpoint", error.cause);
  return {};
}

Result<MaybePath> Change::reach(Place place, bool follow) {
  if (place.path == nullptr || in_journal(place.path)) return MaybePath();
  MaybePath path = REPRISE_TRY(resolve(place, follow));
  if (path && shelving::is_memory(*path) && (type_of(*path) == 0 || type_of(*path) == S_IFREG)) {
    REPRISE_TRY(gate_.hold());
    memory_ = *path;
  }
  if (!path || in_journal(*path) || !file_journal::holds_job_files(*path)) return MaybePath();
  // Opening a named pipe may block for ever, which must not be inside the gate.
  if (follow && type_of(*path) == S_IFIFO) return MaybePath();
  REPRISE_TRY(enter());
  return path;
}

Status Change::reach_object(ObjectName object) {
  std::string_view name = object.name;
  while (name.starts_with('/')) name.remove_prefix(1);
  std::string path = fmt::format("{}{}{}", shelf::kMemory, object.prefix, name);
  if (name.empty() || !shelving::is_memory(path)) return {};
  REPRISE_TRY(gate_.hold());
  memory_ = std::move(path);
  return {};
}

Fd Change::opens_object(ObjectName object, int flags, mode_t mode, ByteView contents) {
  Fd made;
  (void)record([&]() -> Status {
    if (!reach_object(object) || memory_.empty()) return {};
    if ((flags & O_CREAT) != 0) made = shelving::make_object(memory_, flags, mode, contents);
    if (!made) shelving::note_use(memory_);
    return {};
  });
  return made;
}

Fd Change::opens_memfd(unsigned flags) {
  Fd made;
  (void)record([&]() -> Status {
    if (shelving::replaces_memfd(flags) && gate_.hold()) made = shelving::make_memfd(flags);
    return {};
  });
  return made;
}

bool Change::removes_object(ObjectName object) {
  (void)record([&]() -> Status {
    is_made_ = reach_object(object) && !memory_.empty() && shelving::shelve(memory_);
    return {};
  });
  return is_made_;
}

bool Change::opens(Place place, int flags) {
  if ((flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY || (flags & O_PATH) != 0) return true;
  return record([&]() -> Status {
    const MaybePath path = REPRISE_TRY(reach(place, true));
    if (!memory_.empty()) shelving::note_use(memory_);
    // Only what is open for reading too can be mapped.
    if (!memory_.empty() && (flags & O_ACCMODE) == O_RDWR && type_of(memory_) == 0) {
      new_memory_ = memory_;
    }
    return path ? save_for_open(*path, flags) : Status();
  });
}

bool Change::opens_again(int fd, int flags) {
  return opens({AT_FDCWD, descriptor_path(fd).data()}, flags & ~O_CREAT);
}

bool Change::truncates(int fd) {
  // Any other descriptor's file was saved whole, when it was opened or at the cut.
  const int flags = fcntl(fd, F_GETFL);
  return flags < 0 || (flags & O_APPEND) == 0 || opens_again(fd, O_WRONLY);
}

bool Change::creates(Place place) {
  return record([&]() -> Status {
    const MaybePath path = REPRISE_TRY(reach(place, false));
    return path && can_create(*path) ? save_for_put(*path) : Status();
  });
}

bool Change::creates_folder(Place place) {
  return creates(place) && record([&]() -> Status {
           if (!put_.empty()) new_folder_ = put_.back();
           return {};
         });
}

bool Change::removes(Place place, int flags) {
  return record([&]() -> Status {
    const MaybePath path = REPRISE_TRY(reach(place, false));
    is_made_ = flags == 0 && !memory_.empty() && shelving::shelve(memory_);
    return path && type_of(*path) != 0 ? generation_->save_whole(*path) : Status();
  });
}

bool Change::renames(Place from, Place to, bool exchange) {
  return record([&]() -> Status {
    const MaybePath source = REPRISE_TRY(reach(from, false));
    const MaybePath target = REPRISE_TRY(reach(to, false));
    if (!source || !target || type_of(*source) == 0) return {};
    REPRISE_TRY(save_for_move(*source, *target));
    return exchange ? save_for_move(*target, *source) : Status();
  });
}

bool Change::links(Place from, Place to) {
  // The file can from now on be changed through a name that the journal holds to be absent.
  return opens(from, O_WRONLY) && creates(to);
}

void Change::closes(int fd) {
  const int errno_before = errno;
  const int flags = fcntl(fd, F_GETFL);
  const bool is_log = flags >= 0 && (flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND);
  const bool to_note = is_log && !may_be_in_signal_handler();
  errno = errno_before;
  if (!to_note) return;
  (void)record([&]() -> Status {
    const Result<std::string> path = read_link(descriptor_path(fd).data());
    if (path && path->starts_with('/') && !in_journal(*path) &&
        file_journal::holds_job_files(*path)) {
      closed_ = *path;
    }
    return {};
  });
}

bool Change::creates_like(const char* pattern) {
  return record([&]() -> Status {
    REPRISE_TRY(reach({AT_FDCWD, pattern}, false));
    return {};
  });
}

void Change::created(const char* path) {
  // Too late to refuse. The worst outcome is a file with a random name that a rollback leaves.
  (void)record([&]() -> Status {
    const MaybePath made = REPRISE_TRY(reach({AT_FDCWD, path}, false));
    if (!made && type_of(memory_) == S_IFREG) new_memory_ = memory_;
    if (!made) return {};
    new_folder_ = *made;
    REPRISE_TRY(generation_->save_absence(*made));
    return save_for_put(*made);
  });
}

}  // namespace reprise::file_hooks
