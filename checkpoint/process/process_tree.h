// An application and all its descendants: started, dumped, restored and killed as one.
//
// The tree has its own session and, when isolated, its own PID and mount namespaces (and user
// namespace, without the privilege to make those). It shares the host's network. It ends when the
// application does, and never outlives its owner, however and whenever the owner dies. An
// isolated tree ends by SIGKILL when any of its processes is killed from outside, and its shared
// memory ends with it.
//
// Not thread-safe. The thread that starts or restores a tree must live as long as the tree.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/process/clocks.h"
#include "checkpoint/process/criu.h"
#include "checkpoint/process/shared_memory.h"
#include "common/base/fd.h"
#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {

// One end of a pipe, which appears in the application as `child_fd`. The caller still owns `fd`,
// and may close it once start or restore has returned.
struct InheritedPipe {
  int child_fd;
  int fd;
};

// Takes the place of the file that an image knows by `name`. The caller still owns `fd`.
struct InheritedFile {
  std::string name;
  int fd;
};

struct ProcessSpec {
  std::vector<std::string> argv;         // argv[0] is looked up in the PATH of `environment`.
  std::vector<std::string> environment;  // All of it, as NAME=value.
  std::string working_directory;         // Empty for the caller's.
  std::string input = "/dev/null";       // Opened as its stdin.
  bool isolated = true;                  // If not: no namespaces, and no dump.
  bool keeps_user = false;               // None of its processes can become another user.
  std::string runtime;  // The folder that has the holder. Empty for the installation's.
};

// In a runtime.
inline constexpr const char* kHolderProgram = "/reprise-holder";
// The runtime, as the processes of an isolated tree can name it whatever its own path holds.
inline constexpr const char* kRuntimeLink = "/proc/1/cwd/runtime";

// The remedy of a restore that failed because a file which the image maps or reads has changed.
inline constexpr const char* kChangedFileRemedy =
    "a program, library or input has changed since the checkpoint: put it back, or add --fresh";

struct ProcessEnd {
  int exit_code = 0;  // 0 if it died by a signal.
  int signal = 0;     // 0 if it exited.
};

class InitProcess;

class ProcessTree {
 public:
  // The application gets `pipes`, /dev/null for any of 0, 1 and 2 not among them, and no other
  // descriptor. No signal is blocked or ignored.
  static Result<std::unique_ptr<ProcessTree>> start(const ProcessSpec& spec,
                                                    const std::vector<InheritedPipe>& pipes);

  // The tree of `image_dir`, running. Each of `pipes` takes the place of the pipe that had the same
  // `child_fd`, wherever the application has copied it. Roll the job's files back first. It stays
  // frozen while `before_thaw` runs.
  static Result<std::unique_ptr<ProcessTree>> restore(
      const Criu& criu, const std::string& image_dir, const std::vector<InheritedPipe>& pipes,
      Deadline deadline, const std::vector<InheritedFile>& files = {},
      const std::function<Status()>& before_thaw = {}, const std::string& runtime = {});

  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree();

  // Fills `image_dir`, which must be empty or absent, with flat regular files, and leaves every
  // process frozen until thaw(). After a failure the tree runs on. State that would come back wrong
  // fails the dump, by name. What may pass by itself is given a moment to, in which the tree runs.
  // Bytes unread in the inherited pipes are not part of the image, and neither is the state of TCP
  // sockets: see sockets/capture.h.
  Status dump(const Criu& criu, const std::string& image_dir, Deadline deadline);

  // Tells the FileJournal in `journal_dir` which files the frozen tree has open or mapped for
  // writing. Call it between dump() and the journal's begin(cut).
  Status record_open_files(const std::string& journal_dir, uint64_t cut) const;

  // The programs and libraries that the frozen tree maps.
  [[nodiscard]] Result<std::vector<std::string>> code_paths() const;

  // Does nothing to a tree that is not frozen.
  void thaw();

  // Ends every process, frozen or not, and waits until they are gone.
  void kill();
  // Afterwards: the plain files that they have left in /dev/shm.
  [[nodiscard]] const std::vector<shelf::Record>& files_in_memory() const {
    return files_in_memory_;
  }

  // Where the tree's processes are listed, after its init. Empty unless it is isolated.
  [[nodiscard]] std::string proc_folder() const;
  // Of that init, as the caller sees it.
  [[nodiscard]] pid_t init_pid() const;

  // Becomes readable when the tree has ended, and stays so.
  [[nodiscard]] int ended_fd() const;
  // How the application ended, or nothing while it lives. Does not block: its descendants are sure
  // to be gone only after kill().
  [[nodiscard]] std::optional<ProcessEnd> ended();

 private:
  ProcessTree(std::unique_ptr<InitProcess> init, std::string pipe_names);

  // CRIU's part of a dump. Returns the last process id.
  Result<pid_t> freeze(const Criu& criu, Deadline deadline);
  Result<pid_t> freeze_once(const Criu& criu, Deadline deadline);

  std::optional<Shelf> shelf_;  // If it is isolated.
  std::vector<shelf::Record> files_in_memory_;
  std::unique_ptr<InitProcess> init_;
  std::string pipe_names_;  // A line for each inherited pipe, as the image will know it.
  std::string image_dir_;   // Of the last dump.
  Fd file_gate_;            // Held exactly while the tree is frozen.
};

}  // namespace reprise
