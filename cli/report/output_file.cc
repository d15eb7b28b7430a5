#include "cli/report/output_file.h"

#include <unistd.h>

#include "cli/report/levelled.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOtherFile = "name another file";
constexpr const char* kOtherPlace = "send it somewhere else";

bool belongs_to_profile(const std::string& path, const std::string& directory) {
  const fs::path inside = resolved(path).lexically_relative(resolved(directory));
  return holds_a_profile(directory) && !inside.empty() &&
         (inside == "profile.json" || *inside.begin() == "runs");
}

}  // namespace

fs::path resolved(const std::string& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(path, error), error);
}

Status check_output_file(const std::string& directory, const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return Error{path + " is a directory", kOtherFile};
  if (belongs_to_job(path, directory) || belongs_to_profile(path, directory))
    return Error{path + " belongs to the job", kOtherFile};
  const std::string checked =
      fs::exists(path, error) ? fs::path(path) : fs::absolute(path, error).parent_path();
  if (access(checked.c_str(), W_OK) != 0) return errno_error("cannot write " + path, kOtherFile);
  return {};
}

Status write_output(const std::string& path, FunctionRef<void(std::FILE*)> write) {
  if (path.empty()) {
    write(stdout);
    return std::ferror(stdout) != 0 ? errno_error("cannot write to stdout", kOtherPlace) : Status();
  }
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return errno_error("cannot write " + path, kOtherFile);
  write(file);
  const bool failed = std::ferror(file) != 0;
  if (std::fclose(file) != 0 || failed) return errno_error("cannot write " + path, kOtherFile);
  return {};
}

Status write_output(const std::string& path, const std::string& text) {
  return write_output(path, [&](std::FILE* out) { std::fputs(text.c_str(), out); });
}

}  // namespace reprise::cli
