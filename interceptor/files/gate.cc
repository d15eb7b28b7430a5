#include "interceptor/files/gate.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "common/base/file_journal_format.h"

namespace reprise::file_hooks {
namespace {

// Programs count on open returning the lowest free number, so the gate keeps out of the way.
constexpr int kGateFdFloor = 512;

// A rank that is restored late must find the files that it had open under the same names. The
// coordinator's deadline for the restore ends this wait too.
void await_other_ranks() {
  const std::string restoring = journal_dir() + file_journal::kRestoring;
  while (access(restoring.c_str(), F_OK) == 0) usleep(1000);
}

}  // namespace

const std::string& journal_dir() {
  static const std::string* const kDir = [] {
    const char* value = std::getenv(kFileJournalVariable);
    return new std::string(value != nullptr ? value : "");
  }();
  return *kDir;
}

FileGate::~FileGate() {
  if (!lock_) return;
  const int errno_of_call = errno;
  // Closing is not enough: a child forked meanwhile shares the lock.
  flock(lock_.get(), LOCK_UN);
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  lock_.reset();
  pthread_setcancelstate(cancel_state, nullptr);
  errno = errno_of_call;
}

Status FileGate::hold() {
  if (!lock_) {
    await_other_ranks();
    lock_ = REPRISE_TRY(open_file(file_journal::kGatePath, O_RDONLY));
    if (const int high = fcntl(lock_.get(), F_DUPFD_CLOEXEC, kGateFdFloor); high >= 0) {
      lock_.reset(high);
    }
  }
  if (TEMP_FAILURE_RETRY(flock(lock_.get(), LOCK_SH)) != 0) {
    return errno_error("cannot hold back dumps");
  }
  return {};
}

}  // namespace reprise::file_hooks
