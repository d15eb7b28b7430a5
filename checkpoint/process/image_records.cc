#include "checkpoint/process/image_records.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "common/base/fd.h"
#include "common/base/files.h"

namespace reprise::criu_image {
namespace {

constexpr size_t kMagicBytes = 8;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

Error unreadable() {
  return Error{"CRIU's image is not in the form that is known", "use CRIU 4.1"};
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

Result<std::vector<Record>> parse_file(std::string_view rest,
                                       std::optional<uint64_t> data_size_field = {}) {
  std::vector<Record> records;
  REPRISE_TRY(take(rest, kMagicBytes));
  while (!rest.empty()) {
    uint32_t size_bytes = 0;
    std::memcpy(&size_bytes, REPRISE_TRY(take(rest, sizeof(size_bytes))).data(),
                sizeof(size_bytes));
    const std::string_view encoded = REPRISE_TRY(take(rest, size_bytes));
    records.push_back(REPRISE_TRY(Record::parse(encoded)));
    if (!data_size_field) continue;
    const uint64_t data_bytes = REPRISE_TRY(records.back().number(*data_size_field));
    REPRISE_TRY(take(rest, data_bytes));
  }
  return records;
}

}  // namespace

Result<Record> Record::parse(std::string_view encoded) {
  Record record;
  while (!encoded.empty()) {
    Field field{.tag = REPRISE_TRY(take_varint(encoded))};
    uint64_t size_bytes = 0;
    switch (field.tag & 7) {
      case kVarint:
        field.number = REPRISE_TRY(take_varint(encoded));
        break;
      case kFixed64:
        size_bytes = 8;
        break;
      case kDelimited:
        size_bytes = REPRISE_TRY(take_varint(encoded));
        break;
      case kFixed32:
        size_bytes = 4;
        break;
      default:
        return unreadable();
    }
    field.bytes = REPRISE_TRY(take(encoded, size_bytes));
    record.fields_.push_back(std::move(field));
  }
  return record;
}

std::string Record::encode() const {
  std::string out;
  for (const Field& field : fields_) {
    put_varint(out, field.tag);
    if ((field.tag & 7) == kVarint) put_varint(out, field.number);
    if ((field.tag & 7) == kDelimited) put_varint(out, field.bytes.size());
    out += field.bytes;
  }
  return out;
}

const Record::Field* Record::find(uint64_t field) const {
  const auto found =
      std::ranges::find_if(fields_, [&](const Field& each) { return each.tag >> 3 == field; });
  return found == fields_.end() ? nullptr : &*found;
}

bool Record::has(uint64_t field) const { return find(field) != nullptr; }

Result<uint64_t> Record::number(uint64_t field) const {
  const Field* found = find(field);
  if (found == nullptr) return unreadable();
  return found->number;
}

Result<std::string> Record::bytes(uint64_t field) const {
  const Field* found = find(field);
  if (found == nullptr) return unreadable();
  return found->bytes;
}

Result<Record> Record::record(uint64_t field) const { return parse(REPRISE_TRY(bytes(field))); }

std::vector<uint64_t> Record::numbers(uint64_t field) const {
  std::vector<uint64_t> all;
  for (const Field& each : fields_) {
    if (each.tag >> 3 == field) all.push_back(each.number);
  }
  return all;
}

void Record::set(uint64_t field, uint64_t number) {
  erase(field);
  fields_.push_back({field << 3 | kVarint, number, {}});
}

void Record::set(uint64_t field, std::string_view bytes) {
  erase(field);
  fields_.push_back({field << 3 | kDelimited, 0, std::string(bytes)});
}

void Record::erase(uint64_t field) {
  std::erase_if(fields_, [&](const Field& each) { return each.tag >> 3 == field; });
}

Result<std::vector<Record>> read_records(const std::string& path,
                                         std::optional<uint64_t> data_size_field) {
  return parse_file(REPRISE_TRY(read_file(path)), data_size_field);
}

Status edit_records(const std::string& path, FunctionRef<Status(Record&)> edit) {
  const std::string contents = REPRISE_TRY(read_file(path));
  std::string out = contents.substr(0, kMagicBytes);
  for (Record& record : REPRISE_TRY(parse_file(contents))) {
    REPRISE_TRY(edit(record));
    const std::string encoded = record.encode();
    const auto size_bytes = static_cast<uint32_t>(encoded.size());
    out += text_of(std::as_bytes(std::span(&size_bytes, 1)));
    out += encoded;
  }
  const Fd file = REPRISE_TRY(open_file(path, O_WRONLY | O_TRUNC));
  return write_all(file.get(), bytes_of(out));
}

Result<std::vector<Record>> read_entries(const std::string& image_dir, uint64_t kind) {
  std::vector<Record> records;
  for (const Record& entry : REPRISE_TRY(read_records(image_dir + kFiles))) {
    if (entry.has(kind)) records.push_back(REPRISE_TRY(entry.record(kind)));
  }
  return records;
}

Status edit_entries(const std::string& image_dir, uint64_t kind,
                    FunctionRef<Status(Record&)> edit) {
  return edit_records(image_dir + kFiles, [&](Record& entry) -> Status {
    if (!entry.has(kind)) return {};
    Record record = REPRISE_TRY(entry.record(kind));
    REPRISE_TRY(edit(record));
    entry.set(kind, record.encode());
    return {};
  });
}

}  // namespace reprise::criu_image
