#include "common/base/result.h"

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "common/base/log.h"

namespace reprise {

std::string Error::text() const { return remedy.empty() ? cause : cause + "; " + remedy; }

Error Error::within(std::string_view what) const {
  return {fmt::format("{}: {}", what, cause), remedy, next};
}

Error errno_error(std::string_view what, std::string remedy) {
  return Error{std::generic_category().message(errno), std::move(remedy)}.within(what);
}

void check_failed(const char* condition, const char* file, int line) {
  say("internal error: {} does not hold at {}:{}", condition, file, line);
  std::abort();
}

}  // namespace reprise
