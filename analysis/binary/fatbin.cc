#include "analysis/binary/fatbin.h"

#include <elf.h>
#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <memory>
#include <set>

#include "analysis/binary/limits.h"
#include "common/base/image_format.h"

namespace reprise::binary {
namespace {

using namespace image_format;

constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;

Error damaged(std::string_view what) {
  return {fmt::format("the device code is damaged: {}", what), "rebuild it with nvcc"};
}

Error misfit() { return damaged("a size in a fatbin header does not fit the image"); }

Result<PtxEntry> text_entry(ByteView image) {
  const std::string_view text = text_of(image);
  constexpr std::string_view kPrefix = "sm_";
  const size_t at = text.find(kPrefix, text.find(".target"));
  PtxEntry entry{.stored = image, .text_size_bytes = image.size()};
  if (at != std::string_view::npos) {
    std::from_chars(text.data() + at + kPrefix.size(), text.data() + text.size(), entry.arch);
  }
  if (entry.arch == 0) {
    return Error{"the image is not a fatbin, a cubin or PTX text", "pass what nvcc produced"};
  }
  return entry;
}

Result<PtxEntry> fatbin_entry(const FatbinEntry& entry) {
  const EntryHeader& header = entry.header;
  const ByteView payload = entry.payload();
  if ((header.flags & (kLz4Flag | kZstdFlag)) == 0) {
    return PtxEntry{header.arch, Compression::kNone, payload, payload.size()};
  }
  if (header.compressed_bytes > payload.size()) return damaged("a compressed module is cut short");
  return PtxEntry{header.arch, (header.flags & kZstdFlag) ? Compression::kZstd : Compression::kLz4,
                  payload.first(header.compressed_bytes), header.decompressed_bytes};
}

Result<std::vector<PtxEntry>> entries_where(ByteView image, bool (*is_wanted)(uint16_t kind)) {
  const std::optional<std::vector<FatbinEntry>> all = entries_of(image);
  if (!all) return misfit();
  std::map<unsigned, std::set<unsigned>> variants;
  for (const FatbinEntry& entry : *all) variants[entry.header.arch].insert(entry.variant());
  std::vector<PtxEntry> entries;
  for (const FatbinEntry& entry : *all) {
    if (!is_wanted(entry.header.kind)) continue;
    entries.push_back(REPRISE_TRY(fatbin_entry(entry)));
    entries.back().has_variant = variants[entry.header.arch].size() > 1;
    entries.back().suffix = entry.suffix();
  }
  return entries;
}

}  // namespace

Result<ByteView> image_at(const void* pointer) {
  const ByteView image = extent_at(pointer);
  if (image.data() == nullptr) return Error{"the module image is a null pointer"};
  return image;
}

Result<std::vector<ByteView>> split_fatbins(ByteView section) {
  std::vector<ByteView> fatbins;
  while (!section.empty()) {
    uint64_t size = 1;  // The linker pads with zeros.
    if (section.front() != std::byte{0}) {
      if (!is_fatbin(section)) return damaged("a fatbin has a wrong magic number");
      const std::optional<FatbinHeader> header = header_of<FatbinHeader>(section);
      if (!header) return misfit();
      size = header->header_bytes + header->payload_bytes;
      fatbins.push_back(section.first(size));
    }
    section = section.subspan(size);
  }
  return fatbins;
}

bool is_fatbin(ByteView bytes) {
  return bytes.size() >= sizeof kFatbinMagic && read_at<uint32_t>(bytes.data()) == kFatbinMagic;
}

Result<std::vector<PtxEntry>> ptx_entries(ByteView image) {
  if (is_fatbin(image)) return entries_where(image, [](uint16_t kind) { return kind == kPtxKind; });
  if (text_of(image).starts_with(ELFMAG)) return std::vector<PtxEntry>();
  return std::vector{REPRISE_TRY(text_entry(image))};
}

Result<std::vector<PtxEntry>> cubin_entries(ByteView image) {
  if (is_fatbin(image))
    return entries_where(image, [](uint16_t kind) { return kind == kCubinKind; });
  if (!text_of(image).starts_with(ELFMAG)) return std::vector<PtxEntry>();
  return std::vector{PtxEntry{.stored = image, .text_size_bytes = image.size()}};
}

Result<std::vector<PtxEntry>> source_entries(ByteView fatbin) {
  return entries_where(fatbin, [](uint16_t kind) { return kind != kCubinKind; });
}

const PtxEntry* best_entry(const std::vector<PtxEntry>& entries, unsigned arch) {
  const PtxEntry* best = nullptr;
  for (const PtxEntry& entry : entries) {
    if (entry.arch <= arch && (best == nullptr || entry.arch > best->arch)) best = &entry;
  }
  return best;
}

Result<std::string> decompress(const PtxEntry& entry) {
  const std::string_view stored = text_of(entry.stored);
  if (std::max<uint64_t>(entry.text_size_bytes, stored.size()) > kMaxPtxBytes) {
    return ptx_too_long();
  }
  if (entry.compression == Compression::kNone) return std::string(stored);
  // Left uninitialised, so that a size which the data does not bear out costs nothing.
  const auto buffer = std::make_unique_for_overwrite<char[]>(entry.text_size_bytes);
  const size_t size =
      entry.compression == Compression::kZstd
          ? ZSTD_decompress(buffer.get(), entry.text_size_bytes, stored.data(), stored.size())
          : LZ4_decompress_safe(stored.data(), buffer.get(), static_cast<int>(stored.size()),
                                static_cast<int>(entry.text_size_bytes));
  if (size != entry.text_size_bytes) return damaged("a module does not decompress");
  return std::string(buffer.get(), size);
}

Result<std::string> ptx_text(const PtxEntry& entry) {
  std::string text = REPRISE_TRY(decompress(entry));
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

}  // namespace reprise::binary
