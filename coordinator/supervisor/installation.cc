#include "coordinator/supervisor/installation.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "common/base/install_prefix.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

Result<std::string> runnable(const fs::path& path) {
  const std::string what = "cannot run " + path.string();
  if (access(path.c_str(), F_OK) != 0) return errno_error(what, "check the program's path");
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return Error{what + ": not a file", "name a program"};
  if (access(path.c_str(), X_OK) != 0) {
    return Error{what + ": it is not executable", "use chmod +x, or name its interpreter first"};
  }
  // The last step is left alone: what a link does can depend on its name.
  const fs::path folder = fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error);
  if (error) return Error{what + ": " + error.message()};
  return (folder / path.filename()).string();
}

}  // namespace

Result<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return runnable(name);
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (Result<std::string> found = runnable(fs::path(folder) / name)) return found;
  }
  return Error{"cannot run " + name + ": not found in PATH",
               "install it, or give its path, such as ./" + name};
}

Result<std::string> find_mpirun() {
  if (Result<std::string> own = installed_part("libexec/reprise/mpirun")) return own;
  for (const char* name : {"mpirun", "/usr/bin/mpirun"}) {
    if (Result<std::string> found = find_program(name)) return found;
  }
  return Error{"cannot find mpirun", "install Open MPI: on Debian, the package openmpi-bin"};
}

}  // namespace reprise
