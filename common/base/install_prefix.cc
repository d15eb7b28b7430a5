#include "common/base/install_prefix.h"

#include <unistd.h>

#include <filesystem>

#include "common/base/directory.h"

namespace reprise {
namespace {

constexpr const char* kRemedy =
    "install Reprise again, or build it with `make`; move its folders only together";

}  // namespace

Result<std::string> install_prefix() {
  const Result<std::string> program = read_link("/proc/self/exe");
  if (!program) return Error{program.error().cause, "mount /proc"};
  for (std::filesystem::path folder = *program; folder.has_relative_path();) {
    folder = folder.parent_path();
    if (access((folder / "libexec/reprise").c_str(), F_OK) == 0) return folder.string();
  }
  return Error{"no folder above " + *program + " has libexec/reprise", kRemedy};
}

Result<std::string> installed_part(const std::string& relative) {
  std::string path = std::filesystem::path(REPRISE_TRY(install_prefix())) / relative;
  if (access(path.c_str(), F_OK) != 0)
    return errno_error("a part of Reprise is missing: " + path, kRemedy);
  return path;
}

}  // namespace reprise
