#include "checkpoint/process/file_records.h"

#include "checkpoint/process/image_records.h"

namespace reprise {
namespace {

using criu_image::Record;

// From CRIU's images/fdinfo.proto and images/regfile.proto.
constexpr uint64_t kRegularFileField = 3;
constexpr uint64_t kNameField = 6;
constexpr uint64_t kSizeField = 8;

}  // namespace

Result<std::set<std::string>> files_of_image(const std::string& image_dir) {
  std::set<std::string> paths;
  for (const Record& entry :
       REPRISE_TRY(criu_image::read_records(image_dir + criu_image::kFiles))) {
    if (!entry.has(kRegularFileField)) continue;
    const Record file = REPRISE_TRY(entry.record(kRegularFileField));
    paths.insert(REPRISE_TRY(file.bytes(kNameField)));
  }
  return paths;
}

Status forget_file_sizes(const std::string& image_dir,
                         FunctionRef<bool(const std::string&)> chosen) {
  return criu_image::edit_records(image_dir + criu_image::kFiles, [&](Record& entry) -> Status {
    if (!entry.has(kRegularFileField)) return {};
    Record file = REPRISE_TRY(entry.record(kRegularFileField));
    if (chosen(REPRISE_TRY(file.bytes(kNameField)))) file.erase(kSizeField);
    entry.set(kRegularFileField, file.encode());
    return {};
  });
}

Status rename_files(const std::string& image_dir,
                    FunctionRef<std::string(const std::string&)> renamed) {
  return criu_image::edit_records(image_dir + criu_image::kFiles, [&](Record& entry) -> Status {
    if (!entry.has(kRegularFileField)) return {};
    Record file = REPRISE_TRY(entry.record(kRegularFileField));
    file.set(kNameField, renamed(REPRISE_TRY(file.bytes(kNameField))));
    entry.set(kRegularFileField, file.encode());
    return {};
  });
}

}  // namespace reprise
