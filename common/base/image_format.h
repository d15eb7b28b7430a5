// The containers in which nvcc keeps device code, and which GPU runs which of that code, as far as
// both the interceptor and the analysis must know.
#pragma once

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "common/base/types.h"

namespace reprise::image_format {

constexpr uint32_t kWrapperMagic = 0x466243b1;
constexpr uint32_t kFatbinMagic = 0xba55ed50;
constexpr uint16_t kFatbinVersion = 1;
constexpr uint16_t kPtxKind = 1;
constexpr uint16_t kCubinKind = 2;

struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const void* fatbin;
};

// Its payload is entries, one after another.
struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t payload_bytes;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t compressed_bytes;
  uint32_t options_offset;
  uint32_t isa_version;
  uint32_t arch;
  uint32_t name_offset;
  uint32_t name_bytes;
  uint64_t flags;
  uint64_t reserved;
  uint64_t decompressed_bytes;
};
static_assert(sizeof(EntryHeader) == 64);

template <typename T>
T read_at(const void* start, uint64_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(start) + offset, sizeof value);
  return value;
}

// The header at the start of `bytes`, provided that its payload is there too.
template <typename Header>
std::optional<Header> header_of(ByteView bytes) {
  if (bytes.size() < sizeof(Header)) return std::nullopt;
  const auto header = read_at<Header>(bytes.data());
  const bool fits = header.header_bytes >= sizeof(Header) && header.header_bytes <= bytes.size() &&
                    header.payload_bytes <= bytes.size() - header.header_bytes;
  return fits ? std::optional(header) : std::nullopt;
}

struct FatbinEntry {
  EntryHeader header;
  ByteView bytes;  // With the header.

  [[nodiscard]] ByteView payload() const { return bytes.subspan(header.header_bytes); }
  [[nodiscard]] bool is_cubin() const { return header.kind == kCubinKind; }
  // Tells apart the code for sm_100, sm_100a and sm_100f.
  [[nodiscard]] unsigned variant() const { return header.flags >> 20 & 3; }
  // 'a' for sm_100a, 'f' for sm_100f, and NUL for sm_100.
  [[nodiscard]] char suffix() const { return "\0afa"[variant()]; }
};

// Nothing unless `image` begins with a fatbin in which every size fits.
inline std::optional<std::vector<FatbinEntry>> entries_of(ByteView image) {
  const auto fatbin = header_of<FatbinHeader>(image);
  if (!fatbin || fatbin->magic != kFatbinMagic) return std::nullopt;
  std::vector<FatbinEntry> entries;
  for (ByteView rest = image.subspan(fatbin->header_bytes, fatbin->payload_bytes); !rest.empty();
       rest = rest.subspan(entries.back().bytes.size())) {
    const auto header = header_of<EntryHeader>(rest);
    if (!header) return std::nullopt;
    entries.push_back({*header, rest.first(header->header_bytes + header->payload_bytes)});
  }
  return entries;
}

// A cubin also runs on later GPUs of its major version, unless it is for one alone. 86 is sm_86.
constexpr bool cubin_runs_on(unsigned gpu, unsigned arch, char suffix) {
  return suffix == 'a' ? arch == gpu : arch <= gpu && arch / 10 == gpu / 10;
}

// Text may be shorter than a magic number, and no magic number holds a NUL.
inline uint32_t magic_at(const void* start) {
  const bool is_short = start == nullptr || strnlen(static_cast<const char*>(start), 4) < 4;
  return is_short ? 0 : read_at<uint32_t>(start);
}

inline bool is_cubin_at(const void* start) { return magic_at(start) == read_at<uint32_t>(ELFMAG); }

inline uint64_t cubin_size(const void* cubin) {
  const auto header = read_at<Elf64_Ehdr>(cubin);
  uint64_t end = std::max(header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize,
                          header.e_phoff + uint64_t{header.e_phnum} * header.e_phentsize);
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const auto section = read_at<Elf64_Shdr>(cubin, header.e_shoff + i * header.e_shentsize);
    const bool is_stored = section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC;
    if (is_stored) end = std::max(end, section.sh_offset + section.sh_size);
  }
  return end;
}

// The fatbin, cubin or text at `pointer`, or behind a wrapper there. The driver API gives no size,
// so the image's own is trusted. Without data for a null pointer.
inline ByteView extent_at(const void* pointer) {
  if (magic_at(pointer) == kWrapperMagic) pointer = read_at<Wrapper>(pointer).fatbin;
  if (pointer == nullptr) return {};
  const auto* start = static_cast<const std::byte*>(pointer);
  if (magic_at(pointer) == kFatbinMagic) {
    const auto header = read_at<FatbinHeader>(pointer);
    return {start, header.header_bytes + header.payload_bytes};
  }
  if (is_cubin_at(pointer)) return {start, cubin_size(pointer)};
  return bytes_of(static_cast<const char*>(pointer));
}

}  // namespace reprise::image_format
