#include "analysis/binary/ptx_debug.h"

#include <algorithm>
#include <set>

#include "analysis/binary/limits.h"

namespace reprise::ptx {
namespace {

// The numbers of DWARF 2 that are used here.
enum Tag : uint8_t {
  kClass = 0x02,
  kParameter = 0x05,
  kMember = 0x0d,
  kStruct = 0x13,
  kTypedef = 0x16,
  kConst = 0x26,
  kSubprogram = 0x2e,
  kVolatile = 0x35,
};
enum Attribute : uint16_t {
  kName = 0x03,
  kMemberLocation = 0x38,
  kEncoding = 0x3e,
  kType = 0x49,
  kLinkageName = 0x2007,
};
constexpr size_t kUnitHeaderBytes = 11;
constexpr size_t kMaxAttributes = 32;
constexpr size_t kMaxMembersVisited = 1024;  // For one kernel.
constexpr size_t kMaxNameBytes = 200;

// Gives zeros once the bytes have run out.
struct Cursor {
  std::string_view rest;

  std::string_view take(uint64_t size) {
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(taken.size());
    return taken;
  }
  uint64_t fixed(size_t size) {
    uint64_t value = 0;
    take(size).copy(reinterpret_cast<char*>(&value), size);
    return value;
  }
  uint64_t leb() {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift = std::min(shift + 7, 63U)) {
      const uint64_t byte = fixed(1);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }
};

struct Abbreviation {
  uint64_t tag = 0;
  bool has_children = false;
  std::vector<std::pair<uint64_t, uint64_t>> attributes;  // Each with its form.
};

struct Value {
  uint64_t number = 0;
  std::string_view bytes;
};

struct Entry {
  uint64_t tag = 0;
  std::string_view name;
  std::string_view linkage_name;
  uint64_t type = 0;
  std::optional<uint64_t> offset;
  bool is_unsigned = false;
  std::vector<const Entry*> children;
};
using Entries = std::map<uint64_t, Entry>;  // By their offset in the unit.

std::map<uint64_t, Abbreviation> read_abbreviations(Cursor cursor) {
  std::map<uint64_t, Abbreviation> all;
  while (const uint64_t code = cursor.leb()) {
    Abbreviation& abbreviation = all[code] = {cursor.leb(), cursor.fixed(1) != 0};
    for (;;) {
      const std::pair<uint64_t, uint64_t> attribute{cursor.leb(), cursor.leb()};
      if (attribute.first == 0) break;
      if (abbreviation.attributes.size() == kMaxAttributes) return {};
      abbreviation.attributes.push_back(attribute);
    }
  }
  return all;
}

std::optional<Value> read_value(Cursor& cursor, uint64_t form) {
  static const std::map<uint64_t, size_t> kFixedSizes{{0x01, 8}, {0x05, 2}, {0x06, 4}, {0x07, 8},
                                                      {0x0b, 1}, {0x0c, 1}, {0x0e, 4}, {0x10, 8},
                                                      {0x11, 1}, {0x12, 2}, {0x13, 4}, {0x14, 8}};
  static const std::map<uint64_t, size_t> kBlockLengthSizes{{0x03, 2}, {0x04, 4}, {0x0a, 1}};
  if (kFixedSizes.contains(form)) return Value{cursor.fixed(kFixedSizes.at(form))};
  if (kBlockLengthSizes.contains(form)) {
    return Value{0, cursor.take(cursor.fixed(kBlockLengthSizes.at(form)))};
  }
  if (form == 0x0d || form == 0x0f || form == 0x15) return Value{cursor.leb()};
  if (form != 0x08) return std::nullopt;
  const Value text{0, cursor.take(cursor.rest.find('\0'))};
  cursor.take(1);
  return text;
}

void set(Entry& entry, uint64_t attribute, const Value& value) {
  if (attribute == kName) entry.name = value.bytes;
  if (attribute == kLinkageName) entry.linkage_name = value.bytes;
  if (attribute == kType) entry.type = value.number;
  // Boolean, unsigned and unsigned char.
  if (attribute == kEncoding)
    entry.is_unsigned = std::set<uint64_t>{2, 7, 8}.contains(value.number);
  if (attribute == kMemberLocation && value.bytes.starts_with('\x23')) {
    entry.offset = Cursor{value.bytes.substr(1)}.leb();
  }
}

Entries read_entries(const Module& module) {
  const auto abbreviations = read_abbreviations({text_of(module.debug_abbrev)});
  Cursor cursor{text_of(module.debug_info)};
  cursor.take(kUnitHeaderBytes);
  Entries entries;
  std::vector<Entry*> parents;
  // An entry may take one byte of DWARF, and takes under 256 here.
  while (!cursor.rest.empty() && entries.size() < binary::kMaxModuleBytes / 1024) {
    const uint64_t offset = module.debug_info.size() - cursor.rest.size();
    const uint64_t code = cursor.leb();
    if (code == 0 && !parents.empty()) {
      parents.pop_back();
      continue;
    }
    const auto abbreviation = abbreviations.find(code);
    if (abbreviation == abbreviations.end()) break;
    Entry& entry = entries[offset] = {abbreviation->second.tag};
    for (const auto& [attribute, form] : abbreviation->second.attributes) {
      const std::optional<Value> value = read_value(cursor, form);
      if (!value) return entries;
      set(entry, attribute, *value);
    }
    if (!parents.empty()) parents.back()->children.push_back(&entry);
    if (abbreviation->second.has_children) parents.push_back(&entry);
  }
  return entries;
}

bool is_identifier(std::string_view name) {
  return !name.empty() && name.size() < kMaxNameBytes &&
         std::ranges::all_of(
             name,
             [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; });
}

struct FieldCollector {
  const Entries& entries;
  std::vector<NamedField> fields;
  size_t visited = 0;

  void add(NamedField field, uint64_t type_offset) {
    const auto found = entries.find(type_offset);
    if (found == entries.end() || field.name.size() > kMaxNameBytes) return;
    const Entry& type = found->second;
    if (++visited > kMaxMembersVisited) return;
    if (type.tag == kTypedef || type.tag == kConst || type.tag == kVolatile) {
      return add(std::move(field), type.type);
    }
    if (type.tag != kStruct && type.tag != kClass) {
      field.is_unsigned = type.is_unsigned;
      return fields.push_back(std::move(field));
    }
    for (const Entry* member : type.children) {
      if (++visited > kMaxMembersVisited) return;
      if (member->tag != kMember || !member->offset || !is_identifier(member->name)) continue;
      add({field.argument, field.offset + *member->offset,
           field.name + "." + std::string(member->name)},
          member->type);
    }
  }
};

}  // namespace

std::map<std::string, std::vector<NamedField>> named_fields(const Module& module) {
  std::set<std::string_view> kernels;
  for (const Function& function : module.functions) {
    if (function.is_kernel) kernels.insert(function.name);
  }
  std::map<std::string, std::vector<NamedField>> all;
  const Entries entries = read_entries(module);
  for (const auto& [offset, function] : entries) {
    if (function.tag != kSubprogram || kernels.erase(function.linkage_name) == 0) continue;
    FieldCollector collector{entries};
    uint32_t argument = 0;
    for (const Entry* child : function.children) {
      if (child->tag != kParameter) continue;
      if (is_identifier(child->name)) {
        collector.add({argument, 0, std::string(child->name)}, child->type);
      }
      ++argument;
    }
    all[std::string(function.linkage_name)] = std::move(collector.fields);
  }
  return all;
}

}  // namespace reprise::ptx
