#include "checkpoint/process/file_records.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "common/base/fd.h"
#include "common/base/files.h"

namespace reprise {
namespace {

// Two magic numbers, and then Protocol Buffers messages, each after its length in 32 bits. The
// numbers of the fields are from CRIU's images/fdinfo.proto and images/regfile.proto.
constexpr const char* kRecords = "/files.img";
constexpr size_t kMagicBytes = 8;
constexpr uint64_t kRegularFileField = 3;
constexpr uint64_t kNameField = 6;
constexpr uint64_t kSizeField = 8;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct Field {
  uint64_t number;
  std::string_view encoded;
  std::string_view payload;
};

Error unreadable() {
  return Error{"CRIU's list of files is not in the form that is known", "use CRIU 4.1"};
}

Result<std::string_view> take(std::string_view& rest, uint64_t size_bytes) {
  if (size_bytes > rest.size()) return unreadable();
  return std::exchange(rest, rest.substr(size_bytes)).substr(0, size_bytes);
}

Result<uint64_t> take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(REPRISE_TRY(take(rest, 1))[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return unreadable();
}

void put_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

Result<std::vector<Field>> fields_of(std::string_view rest) {
  std::vector<Field> fields;
  while (!rest.empty()) {
    const std::string_view start = rest;
    const uint64_t tag = REPRISE_TRY(take_varint(rest));
    uint64_t size_bytes = 0;
    switch (tag & 7) {
      case kVarint:
        REPRISE_TRY(take_varint(rest));
        break;
      case kFixed64:
        size_bytes = 8;
        break;
      case kDelimited:
        size_bytes = REPRISE_TRY(take_varint(rest));
        break;
      case kFixed32:
        size_bytes = 4;
        break;
      default:
        return unreadable();
    }
    const std::string_view payload = REPRISE_TRY(take(rest, size_bytes));
    fields.push_back({tag >> 3, start.substr(0, start.size() - rest.size()), payload});
  }
  return fields;
}

using Choice = FunctionRef<bool(const std::string&)>;

Result<std::string> record_without_size(std::string_view record, Choice chosen) {
  std::string out;
  for (const Field& outer : REPRISE_TRY(fields_of(record))) {
    if (outer.number != kRegularFileField) {
      out += outer.encoded;
      continue;
    }
    const std::vector<Field> fields = REPRISE_TRY(fields_of(outer.payload));
    const auto name = std::ranges::find(fields, kNameField, &Field::number);
    if (name == fields.end()) return unreadable();
    const bool drops_size = chosen(std::string(name->payload));
    std::string file;
    for (const Field& field : fields) {
      if (!drops_size || field.number != kSizeField) file += field.encoded;
    }
    put_varint(out, kRegularFileField << 3 | kDelimited);
    put_varint(out, file.size());
    out += file;
  }
  return out;
}

Result<std::string> records_without_sizes(const std::string& image_dir, Choice chosen) {
  const std::string contents = REPRISE_TRY(read_file(image_dir + kRecords));
  std::string_view rest = contents;
  std::string out(REPRISE_TRY(take(rest, kMagicBytes)));
  while (!rest.empty()) {
    uint32_t size_bytes = 0;
    std::memcpy(&size_bytes, REPRISE_TRY(take(rest, sizeof(size_bytes))).data(),
                sizeof(size_bytes));
    const std::string_view old = REPRISE_TRY(take(rest, size_bytes));
    const std::string record = REPRISE_TRY(record_without_size(old, chosen));
    size_bytes = record.size();
    out += text_of(std::as_bytes(std::span(&size_bytes, 1)));
    out += record;
  }
  return out;
}

}  // namespace

Result<std::set<std::string>> files_of_image(const std::string& image_dir) {
  std::set<std::string> paths;
  const auto collect = [&](const std::string& path) {
    paths.insert(path);
    return false;
  };
  REPRISE_TRY(records_without_sizes(image_dir, collect));
  return paths;
}

Status forget_file_sizes(const std::string& image_dir, Choice chosen) {
  const std::string records = REPRISE_TRY(records_without_sizes(image_dir, chosen));
  const Fd file = REPRISE_TRY(open_file(image_dir + kRecords, O_WRONLY | O_TRUNC));
  return write_all(file.get(), bytes_of(records));
}

}  // namespace reprise
