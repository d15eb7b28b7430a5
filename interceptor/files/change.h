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

namespace reprise::file_hooks {

// A path as openat takes it.
struct Place {
  int directory_fd;
  const char* path;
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
  [[nodiscard]] bool removes(Place place);
  [[nodiscard]] bool renames(Place from, Place to, bool exchange);
  [[nodiscard]] bool links(Place from, Place to);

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

  Fd gate_;
  std::optional<file_journal::Generation> generation_;
  // The paths whose trails are told of the call once it has been made.
  std::vector<std::string> put_;
  std::string opened_;
  std::string closed_;
};

}  // namespace reprise::file_hooks
