#include "checkpoint/store/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace reprise {
namespace {

// In the order of Record.
constexpr std::array<std::string_view, 4> kSuffixes = {"manifest", "aside", "draft", "reserved"};
constexpr int kCutShift = PackId::kRankBits + PackId::kSequenceBits;

std::string name_of(RecordFile record) {
  return fmt::format("{:08}.{}", record.id, kSuffixes.at(static_cast<size_t>(record.kind)));
}

std::string pack_name(uint64_t pack) {
  const PackId id = PackId::of(pack);
  return fmt::format("{:08}-{}-{}.pack", id.cut, id.rank, id.sequence);
}

// Takes a number and its separator off `text`. Callers check by writing the name again.
uint64_t take_number(std::string_view& text) {
  uint64_t number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return number;
}

}  // namespace

Result<uint64_t> PackId::word() const {
  if (cut >> (64 - kCutShift) || rank >> kRankBits || sequence >> kSequenceBits) {
    return Error{fmt::format("the store cannot name pack {} of rank {} in checkpoint {}", sequence,
                             rank, cut)};
  }
  return cut << kCutShift | rank << kSequenceBits | sequence;
}

PackId PackId::of(uint64_t word) {
  return {.cut = word >> kCutShift,
          .rank = (word >> kSequenceBits) % (1U << kRankBits),
          .sequence = word % (1U << kSequenceBits)};
}

std::string StoreLayout::path_of(RecordFile record) const {
  return manifest_folder() + "/" + name_of(record);
}

std::string StoreLayout::node_folder(uint64_t rank) const {
  return fmt::format("{}/node-{}", local_link(), rank);
}

std::string StoreLayout::pack_path(uint64_t pack, const std::string& folder) {
  return folder + "/" + pack_name(pack);
}

Status StoreLayout::make_folders() const {
  REPRISE_TRY(files_->make_directory(store_));
  REPRISE_TRY(files_->make_directory(manifest_folder()));
  return files_->make_directory(pack_folder());
}

Status StoreLayout::sync(const std::string& folder) const {
  REPRISE_TRY(files_->sync_directory(store_ + "/.."));
  REPRISE_TRY(files_->sync_directory(store_));
  if (folder.starts_with(local_link())) REPRISE_TRY(files_->sync_directory(local_link()));
  return files_->sync_directory(folder);
}

Result<std::vector<RecordFile>> StoreLayout::records() const {
  std::vector<RecordFile> records;
  for (const std::string& name : REPRISE_TRY(files_->list(manifest_folder()))) {
    std::string_view rest = name;
    const uint64_t id = take_number(rest);
    for (size_t kind = 0; kind < kSuffixes.size(); ++kind) {
      const RecordFile record{id, static_cast<Record>(kind)};
      if (name == name_of(record)) records.push_back(record);
    }
  }
  std::sort(records.begin(), records.end(), [](RecordFile a, RecordFile b) { return a.id < b.id; });
  return records;
}

Result<std::vector<uint64_t>> StoreLayout::ids(Record kind) const {
  std::vector<uint64_t> ids;
  for (const RecordFile record : REPRISE_TRY(records())) {
    if (record.kind == kind) ids.push_back(record.id);
  }
  return ids;
}

std::vector<std::string> StoreLayout::pack_folders() const {
  std::vector<std::string> folders;
  if (const auto nodes = files_->list(local_link())) {
    for (const std::string& name : *nodes) {
      if (name.starts_with("node-")) folders.push_back(local_link() + "/" + name);
    }
  }
  folders.push_back(pack_folder());
  return folders;
}

Result<StoreLayout::Copies> StoreLayout::packs() const {
  Copies packs;
  for (const std::string& folder : pack_folders()) {
    const Result<std::vector<std::string>> names = files_->list(folder);
    if (!names && folder == pack_folder()) return names.error();
    if (!names) continue;  // The node is lost.
    for (const std::string& name : *names) {
      std::string_view rest = name;
      const Result<uint64_t> pack =
          PackId{take_number(rest), take_number(rest), take_number(rest)}.word();
      if (pack && name == pack_name(*pack)) packs[*pack].push_back(pack_path(*pack, folder));
    }
  }
  return packs;
}

Result<Bytes> StoreLayout::read(RecordFile record) const {
  const std::unique_ptr<File> file = REPRISE_TRY(files_->open(path_of(record)));
  Bytes bytes(REPRISE_TRY(file->size_bytes()));
  REPRISE_TRY(file->read_at(0, bytes));
  return bytes;
}

}  // namespace reprise
