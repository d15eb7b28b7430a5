// Reads and edits the files of a CRIU image. Each has two magic numbers, and then Protocol Buffers
// messages, each after its length in 32 bits. Fields that are not edited stay as they are.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/function_ref.h"
#include "common/base/result.h"

namespace reprise::criu_image {

// The image's list of open and mapped files, sockets and the like. Each entry has a type, an id,
// and a record in the field for its kind. The numbers are from CRIU's images/fdinfo.proto.
inline constexpr const char* kFiles = "/files.img";
inline constexpr uint64_t kEntryType = 1;
inline constexpr uint64_t kEntryId = 2;
inline constexpr uint64_t kEntryRegularFile = 3;
inline constexpr uint64_t kEntryInetSocket = 4;
inline constexpr uint64_t kEntryUnixSocket = 16;
inline constexpr uint64_t kTypeRegularFile = 1;
inline constexpr uint64_t kTypeMemfd = 18;
// Of a record in fdinfo-N.img, which lists one process's descriptors.
inline constexpr uint64_t kDescriptorEntryId = 1;
inline constexpr uint64_t kDescriptorType = 3;
// Of a regular file's record, from images/regfile.proto.
inline constexpr uint64_t kFileName = 6;

class Record {
 public:
  static Result<Record> parse(std::string_view encoded);
  [[nodiscard]] std::string encode() const;

  [[nodiscard]] bool has(uint64_t field) const;
  // Each fails if there is no such field.
  [[nodiscard]] Result<uint64_t> number(uint64_t field) const;
  [[nodiscard]] Result<std::string> bytes(uint64_t field) const;
  [[nodiscard]] Result<Record> record(uint64_t field) const;
  // Of a repeated field that is not packed.
  [[nodiscard]] std::vector<uint64_t> numbers(uint64_t field) const;

  void set(uint64_t field, uint64_t number);
  void set(uint64_t field, std::string_view bytes);
  void erase(uint64_t field);

 private:
  struct Field {
    uint64_t tag;
    uint64_t number;    // Of a varint.
    std::string bytes;  // Of any other.
  };

  [[nodiscard]] const Field* find(uint64_t field) const;

  std::vector<Field> fields_;
};

// If `data_size_field` is given, each record is followed by as many bytes as that field says.
Result<std::vector<Record>> read_records(const std::string& path,
                                         std::optional<uint64_t> data_size_field = {});
Status edit_records(const std::string& path, FunctionRef<Status(Record&)> edit);

// The same for the records of one kind in kFiles, such as kEntryUnixSocket.
Result<std::vector<Record>> read_entries(const std::string& image_dir, uint64_t kind);
Status edit_entries(const std::string& image_dir, uint64_t kind, FunctionRef<Status(Record&)> edit);

}  // namespace reprise::criu_image
