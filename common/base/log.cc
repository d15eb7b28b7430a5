#include "common/base/log.h"

#include <unistd.h>

#include <cerrno>
#include <string>

namespace reprise {

void say_line(std::string_view line) {
  const int saved_errno = errno;
  const std::string text = fmt::format("reprise: {}\n", line);
  while (write(STDERR_FILENO, text.data(), text.size()) < 0 && errno == EINTR) {
  }
  errno = saved_errno;
}

}  // namespace reprise
