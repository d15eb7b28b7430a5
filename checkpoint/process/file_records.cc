#include "checkpoint/process/file_records.h"

#include "checkpoint/process/image_records.h"

namespace reprise {
namespace {

using namespace criu_image;

constexpr uint64_t kFileSize = 8;  // From CRIU's images/regfile.proto.

}  // namespace

Result<std::set<std::string>> files_of_image(const std::string& image_dir) {
  std::set<std::string> paths;
  for (const Record& file : REPRISE_TRY(read_entries(image_dir, kEntryRegularFile)))
    paths.insert(REPRISE_TRY(file.bytes(kFileName)));
  return paths;
}

Status forget_file_sizes(const std::string& image_dir,
                         FunctionRef<bool(const std::string&)> chosen) {
  return edit_entries(image_dir, kEntryRegularFile, [&](Record& file) -> Status {
    if (chosen(REPRISE_TRY(file.bytes(kFileName)))) file.erase(kFileSize);
    return {};
  });
}

Status rename_files(const std::string& image_dir,
                    FunctionRef<std::string(const std::string&)> renamed) {
  return edit_entries(image_dir, kEntryRegularFile, [&](Record& file) -> Status {
    file.set(kFileName, renamed(REPRISE_TRY(file.bytes(kFileName))));
    return {};
  });
}

}  // namespace reprise
