#include "cli/chaos/event_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "common/base/files.h"

namespace reprise::cli::chaos {
namespace {

// A record is its length, a checksum, a protocol buffer and a checksum.
constexpr size_t kHeadBytes = 12;
constexpr size_t kTailBytes = 4;
// The numbers of fields: in an Event, in its Summary, and in one of that's values.
constexpr uint64_t kStep = 2;
constexpr uint64_t kSummary = 5;
constexpr uint64_t kValue = 1;
constexpr uint64_t kTag = 1;

struct Field {
  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view bytes;
};

const Error kBroken{"is cut short or damaged"};

Result<uint64_t> take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return kBroken;
}

Result<std::vector<Field>> fields_of(std::string_view rest) {
  enum WireType : uint8_t { kVarint = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5 };
  std::vector<Field> fields;
  while (!rest.empty()) {
    const uint64_t key = REPRISE_TRY(take_varint(rest));
    const uint64_t type = key & 7;
    Field field{key >> 3};
    if (type == kVarint || type == kSized) {
      field.integer = REPRISE_TRY(take_varint(rest));
    } else if (type == kEightBytes || type == kFourBytes) {
      field.integer = type == kEightBytes ? 8 : 4;
    } else {
      return kBroken;
    }
    if (type != kVarint) {
      if (field.integer > rest.size()) return kBroken;
      field.bytes = rest.substr(0, field.integer);
      rest.remove_prefix(field.integer);
    }
    fields.push_back(field);
  }
  return fields;
}

Field field_among(const std::vector<Field>& fields, uint64_t number) {
  const auto found = std::ranges::find(fields, number, &Field::number);
  return found == fields.end() ? Field{} : *found;
}

Status add_records(std::string_view rest, Series& series) {
  while (!rest.empty()) {
    uint64_t size_bytes = 0;
    if (rest.size() < kHeadBytes + kTailBytes) return kBroken;
    std::memcpy(&size_bytes, rest.data(), sizeof size_bytes);
    if (size_bytes > rest.size() - kHeadBytes - kTailBytes) return kBroken;
    const std::vector<Field> event = REPRISE_TRY(fields_of(rest.substr(kHeadBytes, size_bytes)));
    rest.remove_prefix(kHeadBytes + size_bytes + kTailBytes);
    for (const Field& value : REPRISE_TRY(fields_of(field_among(event, kSummary).bytes))) {
      if (value.number != kValue) continue;
      const std::string tag(field_among(REPRISE_TRY(fields_of(value.bytes)), kTag).bytes);
      series.by_tag[tag].emplace(field_among(event, kStep).integer, value.bytes);
    }
  }
  return {};
}

bool have_same_step(const Series::Points::value_type& one,
                    const Series::Points::value_type& other) {
  return one.first == other.first;
}

}  // namespace

bool is_event_file(const std::filesystem::path& path) {
  std::error_code error;
  return path.filename().string().starts_with("events.out.tfevents.") &&
         std::filesystem::is_regular_file(path, error);
}

Result<Series> Series::read(const std::filesystem::path& folder,
                            const std::vector<std::string>& names) {
  Series series;
  for (const std::string& name : names) {
    if (const Status added = add_records(REPRISE_TRY(read_file(folder / name)), series); !added)
      return Error{fmt::format("the file {} {}", name, added.error().cause)};
  }
  return series;
}

std::string Series::difference(const Series& found) const {
  for (const auto& [tag, wanted] : by_tag) {
    if (!found.by_tag.contains(tag)) return fmt::format("TensorBoard's `{}` is missing", tag);
    const Points& got = found.by_tag.at(tag);
    const auto [one, other] = std::ranges::mismatch(wanted, got, have_same_step);
    if (other != got.end() && (one == wanted.end() || other->first < one->first))
      return fmt::format("TensorBoard's `{}` has an extra step {}", tag, other->first);
    if (one != wanted.end())
      return fmt::format("TensorBoard's `{}` lacks step {}", tag, one->first);
    if (wanted != got) {
      return fmt::format("TensorBoard's `{}` has another value at step {}", tag,
                         std::ranges::mismatch(wanted, got).in1->first);
    }
  }
  for (const auto& [tag, got] : found.by_tag) {
    if (!by_tag.contains(tag)) return fmt::format("TensorBoard's `{}` is extra", tag);
  }
  return "";
}

}  // namespace reprise::cli::chaos
