#include "common/base/random.h"

#include <sys/random.h>
#include <unistd.h>

#include <cerrno>

#include "common/base/result.h"

namespace reprise {

uint64_t random_u64() {
  uint64_t value = 0;
  const ssize_t filled = TEMP_FAILURE_RETRY(getrandom(&value, sizeof value, 0));
  REPRISE_CHECK(filled == sizeof value);
  return value;
}

}  // namespace reprise
