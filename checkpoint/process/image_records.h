// Reads and edits the files of a CRIU image. Each has two magic numbers, and then Protocol Buffers
// messages, each after its length in 32 bits. Fields that are not edited stay as they are.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/function_ref.h"
#include "common/base/result.h"

namespace reprise::criu_image {

// The image's list of open and mapped files, sockets and the like: CRIU's images/fdinfo.proto.
inline constexpr const char* kFiles = "/files.img";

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

Result<std::vector<Record>> read_records(const std::string& path);
Status edit_records(const std::string& path, FunctionRef<Status(Record&)> edit);

}  // namespace reprise::criu_image
