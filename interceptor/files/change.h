// Journals what one call of the application is about to do to its files.
//
// Make a Change, describe the call, make the call, and only then destroy the Change: no dump falls
// in between. Without REPRISE_FILE_JOURNAL it does nothing. What cannot be journalled breaks the
// journal, so that no rollback passes it. If even that fails, a method returns false with errno
// set, and the call must not be made. Otherwise errno is kept.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/fd.h"
#include "common/base/file_journal_format.h"
#include "interceptor/files/gate.h"

namespace reprise::file_hooks {

// A path as openat takes it.
struct Place {
  int directory_fd;
  const char* path;
};

// A POSIX shared memory object or semaphore.
struct ObjectName {
  const char* prefix;  // Of its file.
  const char* name;
};

class Change {
 public:
  Change() = default;
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change();

  [[nodiscard]] bool opens(Place place, int flags);
  [[nodiscard]] bool opens_again(int fd, int flags);
  [[nodiscard]] bool truncates(int fd);
  [[nodiscard]] bool creates(Place place);
  [[nodiscard]] bool creates_folder(Place place);
  [[nodiscard]] bool removes(Place place, int flags = 0);
  [[nodiscard]] bool renames(Place from, Place to, bool exchange);
  [[nodiscard]] bool links(Place from, Place to);

  // Whether the change that was described has been made here, so that the call must not be.
  [[nodiscard]] bool is_made() const { return is_made_; }

  // These are never refused. Each returns the outcome, if it has made the change by itself.
  [[nodiscard]] Fd opens_object(ObjectName object, int flags, mode_t mode, ByteView contents);
  [[nodiscard]] Fd opens_memfd(unsigned flags);
  [[nodiscard]] bool removes_object(ObjectName object);

  // For a call that may close `fd`. It is never refused, and may block: the gate is not yet held.
  // Safe in a signal handler, where it notes nothing.
  void closes(int fd);

  // For a call that picks the name itself: the first before it, the second after it has succeeded.
  [[nodiscard]] bool creates_like(const char* pattern);
  void created(const char* path);

 private:
  template <typename Steps>
  bool record(Steps steps);
  Status enter();
  Status save_for_open(const std::string& path, int flags);
  Status save_for_put(const std::string& path);
  Status save_for_move(const std::string& from, const std::string& to);
  Status note_outcome();
  Status break_journal(const Error& error);
  // Resolves `place` and enters. Nothing if it is not a path that the journal covers.
  Result<std::optional<std::string>> reach(Place place, bool follow);
  Status reach_object(ObjectName object);

  FileGate gate_;
  std::optional<file_journal::Generation> generation_;
  // The paths whose trails are told of the call once it has been made.
  std::vector<std::string> put_;
  std::string opened_;
  std::string closed_;
  std::string memory_;  // The last path reached, if that is shared memory.
  // What the shelf is told of once the call has been made.
  std::string new_memory_;
  std::string new_folder_;
  bool is_made_ = false;
};

}  // namespace reprise::file_hooks
