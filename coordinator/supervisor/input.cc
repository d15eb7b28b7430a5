#include "coordinator/supervisor/input.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "common/base/fd.h"
#include "common/base/files.h"
#include "common/base/log.h"

namespace reprise {
namespace {

constexpr std::chrono::milliseconds kFirstByteLimit{100};
constexpr std::chrono::seconds kSilenceLimit{10};
constexpr uint64_t kMostBytes = 256 * kMiB;
constexpr const char* kRemedy =
    "have the job read a file, as in `-- sh -c './train < FILE'`, or add `< /dev/null`";

}  // namespace

Status keep_input(const std::string& path) {
  if (isatty(STDIN_FILENO) || !wait_readable(STDIN_FILENO, Clock::now() + kFirstByteLimit))
    return {};
  std::string input;
  std::array<char, 64 * kKiB> buffer;
  for (ssize_t got = 1; got > 0;) {
    if (input.size() > kMostBytes) return Error{"stdin holds more than 256 MiB", kRemedy};
    if (!wait_readable(STDIN_FILENO, Clock::now() + kSilenceLimit)) {
      return Error{"stdin has begun, and does not end", kRemedy};
    }
    got = read(STDIN_FILENO, buffer.data(), buffer.size());
    // nohup leaves a stdin that cannot be read.
    if (got < 0 && errno != EBADF) return errno_error("cannot read stdin", kRemedy);
    if (got > 0) input.append(buffer.data(), got);
  }
  return input.empty() ? Status() : publish_file(path, bytes_of(input));
}

void warn_of_unread_input() {
  int waiting = 0;
  if (isatty(STDIN_FILENO) || ioctl(STDIN_FILENO, FIONREAD, &waiting) != 0 || waiting <= 0) return;
  say("stdin came too late for the job, which saw none; {}", kRemedy);
}

}  // namespace reprise
