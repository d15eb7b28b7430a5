#include "checkpoint/process/process_tree.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <sstream>
#include <thread>

#include "checkpoint/process/file_records.h"
#include "checkpoint/process/init_process.h"
#include "checkpoint/process/inspection.h"
#include "checkpoint/process/unix_sockets.h"
#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/install_prefix.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;

// Our own file in an image: the last process id, then "CHILD_FD pipe:[INODE]" for each pipe.
constexpr const char* kInventory = "/reprise-tree.txt";
constexpr auto kStartTimeout = 60s;

constexpr int kMostAttempts = 8;
constexpr auto kFirstPause = 20ms;
constexpr int kMostDoublings = 6;
constexpr auto kTimeToEnd = 1s;
// A fork server accepts its first connection only when it has loaded its modules.
constexpr auto kTimeToReceive = 15s;

Result<std::string> name_pipes(const std::vector<InheritedPipe>& pipes) {
  std::string names;
  for (const InheritedPipe& pipe : pipes) {
    struct stat info{};
    if (fstat(pipe.fd, &info) != 0 || !S_ISFIFO(info.st_mode)) {
      return Error{fmt::format("what is to be descriptor {} is not a pipe", pipe.child_fd)};
    }
    names += fmt::format("{} pipe:[{}]\n", pipe.child_fd, info.st_ino);
  }
  return names;
}

InitRequest criu_request(InitRequest::Verb verb, const Criu& criu, const std::string& image_dir,
                         Deadline deadline) {
  return {.verb = verb,
          .argv = {std::filesystem::absolute(criu.path()), "--images-dir",
                   std::filesystem::absolute(image_dir)},
          .image_dir = std::filesystem::absolute(image_dir),
          .deadline = deadline};
}

// Gives it to CRIU, at 3 and up.
void pass_on(const InheritedFile& file, InitRequest& request) {
  const int criu_fd = 3 + static_cast<int>(request.pipes.size());
  request.pipes.push_back({criu_fd, file.fd});
  request.argv.push_back(fmt::format("--inherit-fd=fd[{}]:{}", criu_fd, file.name));
}

// Passes each new pipe on, with the name of the one that it replaces.
Status apply_inventory(const std::string& image_dir, const std::vector<InheritedPipe>& pipes,
                       InitRequest& request) {
  std::istringstream inventory(REPRISE_TRY(read_file(image_dir + kInventory)));
  if (!(inventory >> request.last_pid)) return Error{image_dir + kInventory + " is damaged"};
  int child_fd = 0;
  for (std::string name; inventory >> child_fd >> name;) {
    const auto pipe = std::find_if(pipes.begin(), pipes.end(),
                                   [&](const InheritedPipe& p) { return p.child_fd == child_fd; });
    if (pipe == pipes.end()) {
      return Error{fmt::format("the image needs a pipe for descriptor {}", child_fd)};
    }
    pass_on({name, pipe->fd}, request);
  }
  return {};
}

// Returns once no thread is between journalling a change to a file and making it.
Result<Fd> close_file_gate(const std::string& root, Deadline deadline) {
  Fd gate = REPRISE_TRY(open_file(root + file_journal::kGatePath, O_RDONLY));
  while (flock(gate.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return errno_error("cannot hold back changes to files");
    if (Clock::now() >= deadline) {
      return Error{"the application was still journalling a file at the dump's deadline",
                   "have it write a new file in place of changing a very large one"};
    }
    std::this_thread::sleep_for(100us);
  }
  return gate;
}

Result<std::string> or_installed(const std::string& runtime) {
  return runtime.empty() ? installed_part(kRuntimeFolder) : runtime;
}

// The shelf's home is the working directory of init.
Status link_runtime(const std::string& runtime, const Shelf& shelf) {
  const std::string link = shelf.home() / std::filesystem::path(kRuntimeLink).filename();
  return symlink(runtime.c_str(), link.c_str()) == 0 ? Status()
                                                     : errno_error("cannot make " + link);
}

Status finish_image(const std::string& image_dir, pid_t last_pid, const std::string& pipe_names) {
  const Fd file = REPRISE_TRY(open_file(image_dir + kInventory, O_WRONLY | O_CREAT | O_EXCL));
  return write_all(file.get(), bytes_of(fmt::format("{}\n{}", last_pid, pipe_names)));
}

}  // namespace

ProcessTree::ProcessTree(std::unique_ptr<InitProcess> init, std::string pipe_names)
    : init_(std::move(init)), pipe_names_(std::move(pipe_names)) {}

ProcessTree::~ProcessTree() { kill(); }

Result<std::unique_ptr<ProcessTree>> ProcessTree::start(const ProcessSpec& spec,
                                                        const std::vector<InheritedPipe>& pipes) {
  if (spec.argv.empty()) return Error{"there is no command to run", "give one after --"};
  std::string names = REPRISE_TRY(name_pipes(pipes));
  const std::string runtime = REPRISE_TRY(or_installed(spec.runtime));
  // The loader would only warn that it cannot preload from there, and go on.
  if (access((runtime + kHolderProgram).c_str(), X_OK) != 0) {
    return errno_error("cannot run " + runtime + kHolderProgram,
                       "on every host, mount that folder without noexec");
  }
  std::optional<Shelf> shelf;
  if (spec.isolated) REPRISE_TRY(link_runtime(runtime, shelf.emplace(REPRISE_TRY(Shelf::make()))));
  auto init = REPRISE_TRY(InitProcess::spawn(spec.isolated, pipes));
  REPRISE_TRY(init->ask({.verb = InitRequest::Verb::kStart,
                         .argv = spec.argv,
                         .environment = spec.environment,
                         .working_directory = spec.working_directory,
                         .home = shelf ? shelf->home() : "",
                         .runtime = runtime,
                         .keeps_user = spec.keeps_user,
                         .input = spec.input,
                         .pipes = pipes,
                         .deadline = Clock::now() + kStartTimeout}));
  std::unique_ptr<ProcessTree> tree(new ProcessTree(std::move(init), std::move(names)));
  if (shelf) tree->shelf_.emplace(std::move(*shelf));
  return tree;
}

Result<std::unique_ptr<ProcessTree>> ProcessTree::restore(
    const Criu& criu, const std::string& image_dir, const std::vector<InheritedPipe>& pipes,
    Deadline deadline, const std::vector<InheritedFile>& files,
    const std::function<Status()>& before_thaw, const std::string& runtime) {
  std::string names = REPRISE_TRY(name_pipes(pipes));
  InitRequest request = criu_request(InitRequest::Verb::kRestore, criu, image_dir, deadline);
  REPRISE_TRY(apply_inventory(image_dir, pipes, request));
  Shelf shelf = REPRISE_TRY(Shelf::make());
  REPRISE_TRY(shelf.restore(image_dir));
  REPRISE_TRY(link_runtime(REPRISE_TRY(or_installed(runtime)), shelf));
  REPRISE_TRY(make_socket_folders(image_dir));
  request.home = shelf.home();
  for (const InheritedFile& file : files) pass_on(file, request);
  auto init = REPRISE_TRY(InitProcess::spawn(true, request.pipes));
  REPRISE_TRY(init->ask(request));
  std::unique_ptr<ProcessTree> tree(new ProcessTree(std::move(init), std::move(names)));
  tree->shelf_.emplace(std::move(shelf));
  if (before_thaw) REPRISE_TRY(before_thaw());
  tree->init_->thaw();
  return tree;
}

Status ProcessTree::dump(const Criu& criu, const std::string& image_dir, Deadline deadline) {
  REPRISE_CHECK(!file_gate_);
  if (!init_->isolated()) return Error{"an application outside namespaces cannot be dumped"};
  if (ended()) return Error{"the application has ended"};
  REPRISE_TRY(make_directories(image_dir));
  if (!REPRISE_TRY(list_directory(image_dir)).empty()) return Error{image_dir + " is not empty"};

  image_dir_ = image_dir;
  const Status status = [&]() -> Status {
    const pid_t last_pid = REPRISE_TRY(freeze(criu, deadline));
    REPRISE_TRY(check_restorable(init_->root() + "/proc"));
    REPRISE_TRY(shelf_->save(init_->root(), image_dir));
    return finish_image(image_dir, last_pid, pipe_names_);
  }();
  if (!status) thaw();
  return status;
}

Result<pid_t> ProcessTree::freeze_once(const Criu& criu, Deadline deadline) {
  file_gate_ = REPRISE_TRY(close_file_gate(init_->root(), deadline));
  const pid_t last_pid =
      REPRISE_TRY(init_->ask(criu_request(InitRequest::Verb::kDump, criu, image_dir_, deadline)));
  REPRISE_TRY(check_passed_descriptors(image_dir_));
  return last_pid;
}

// CRIU fails for much that passes, as when a process ends under its hands, and a preemption gets
// only one cut. What goes on failing alike will stay.
Result<pid_t> ProcessTree::freeze(const Criu& criu, Deadline deadline) {
  const Deadline began = Clock::now();
  std::string cause_before;
  for (int attempt = 1;; ++attempt) {
    Result<pid_t> frozen = freeze_once(criu, deadline);
    if (frozen || frozen.error().next == Error::Next::kGiveUp) return frozen;
    const std::string& cause = frozen.error().cause;
    const bool is_new = std::exchange(cause_before, cause) != cause && attempt < kMostAttempts;
    const auto patience = cause.find(kInFlight) != std::string::npos ? kTimeToReceive : kTimeToEnd;
    if ((!is_new && Clock::now() >= began + patience) || Clock::now() >= deadline) return frozen;
    thaw();
    const auto pause = kFirstPause * (1 << std::min(attempt - 1, kMostDoublings));
    if (wait_readable(ended_fd(), Clock::now() + pause)) return frozen;
    REPRISE_TRY(remove_tree(image_dir_));
    REPRISE_TRY(make_directories(image_dir_));
  }
}

Status ProcessTree::record_open_files(const std::string& journal_dir, uint64_t cut) const {
  if (!file_gate_) return Error{"the application is not frozen"};
  const std::vector<OpenFile> files = REPRISE_TRY(sync_written_files(init_->root() + "/proc"));
  const std::set<std::string> dumped = REPRISE_TRY(files_of_image(image_dir_));
  for (const OpenFile& file : files) {
    if (!dumped.contains(file.path)) {
      return Error{file.path + " got its name while a frozen rank had it open"};
    }
  }
  return FileJournal(journal_dir).announce(cut, files);
}

Result<std::vector<std::string>> ProcessTree::code_paths() const {
  return code_mapped_in(init_->root() + "/proc");
}

void ProcessTree::thaw() {
  if (!file_gate_) return;
  file_gate_.reset();
  init_->thaw();
}

void ProcessTree::kill() {
  init_->kill();
  file_gate_.reset();
  if (shelf_) files_in_memory_ = shelf_->files();
  shelf_.reset();
}

std::string ProcessTree::proc_folder() const {
  return init_->isolated() ? init_->root() + "/proc" : "";
}

pid_t ProcessTree::init_pid() const { return init_->pid(); }

int ProcessTree::ended_fd() const { return init_->ended_fd(); }

std::optional<ProcessEnd> ProcessTree::ended() { return init_->ended(); }

}  // namespace reprise
