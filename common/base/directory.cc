#include "common/base/directory.h"

#include <filesystem>

namespace reprise {

Result<std::vector<std::string>> list_directory(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return Error{"cannot list " + path + ": " + error.message()};
  return names;
}

Result<std::string> read_link(const std::string& path) {
  std::error_code error;
  std::string target = std::filesystem::read_symlink(path, error);
  if (error) return Error{"cannot read the link " + path + ": " + error.message()};
  return target;
}

}  // namespace reprise
