#include "analysis/binary/elf.h"

#include <ar.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "analysis/binary/elf_file.h"
#include "analysis/binary/fatbin.h"
#include "common/base/fd.h"
#include "common/base/image_format.h"

namespace reprise::binary {
namespace {

// The second holds relocatable code, of a build with -rdc.
constexpr std::array kFatbinSections{".nv_fatbin", "__nv_relfatbin"};

bool holds_fatbins(const Section& section) {
  return section.header.sh_type != SHT_NOBITS &&
         std::ranges::any_of(kFatbinSections, [&](const char* name) {
           return std::strcmp(section.name, name) == 0;
         });
}

// What only begins like a fatbin is other data, and no error.
void add_fatbins_among(ByteView data, std::vector<ByteView>& images) {
  using image_format::FatbinHeader;
  constexpr FatbinHeader kStart{image_format::kFatbinMagic, image_format::kFatbinVersion,
                                sizeof(FatbinHeader)};
  constexpr size_t kStartBytes = offsetof(FatbinHeader, payload_bytes);
  while (const void* found = memmem(data.data(), data.size(), &kStart, kStartBytes)) {
    data = data.subspan(static_cast<const std::byte*>(found) - data.data());
    if (data.size() < sizeof kStart) return;
    const uint64_t payload_bytes =
        image_format::header_of<FatbinHeader>(data).value_or(kStart).payload_bytes;
    const ByteView image = data.first(sizeof kStart + payload_bytes);
    if (payload_bytes != 0 && ptx_entries(image)) images.push_back(image);
    data = data.subspan(image.size());
  }
}

// A library that loads its modules itself, as cuFFT does, keeps them with its other data.
void add_images_of_data(const ElfFile& file, ByteView bytes, std::vector<ByteView>& images) {
  uint64_t used = 0;
  for (const Section& section : file.sections) {
    const GElf_Shdr& header = section.header;
    const bool is_data = header.sh_type == SHT_PROGBITS && !holds_fatbins(section) &&
                         (header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC;
    if (!is_data || header.sh_offset < used || header.sh_offset > bytes.size() ||
        header.sh_size > bytes.size() - header.sh_offset) {
      continue;
    }
    add_fatbins_among(bytes.subspan(header.sh_offset, header.sh_size), images);
    used = header.sh_offset + header.sh_size;
  }
}

Status add_images_of_elf(ByteView bytes, const std::string& what, std::vector<ByteView>& images) {
  const ElfFile file = REPRISE_TRY(open_elf(bytes, what));
  if (file.header.e_machine == EM_CUDA) images.push_back(bytes);
  for (const Section& section : file.sections) {
    const GElf_Shdr& header = section.header;
    if (!holds_fatbins(section)) continue;
    // Sections that overlapped could give one module any number of times.
    const size_t used = images.empty() || images.back().data() < bytes.data()
                            ? 0
                            : images.back().data() + images.back().size() - bytes.data();
    if (header.sh_offset > bytes.size() || header.sh_size > bytes.size() - header.sh_offset ||
        header.sh_offset < used) {
      return unreadable(what);
    }
    const auto found = REPRISE_TRY(split_fatbins(bytes.subspan(header.sh_offset, header.sh_size)));
    images.insert(images.end(), found.begin(), found.end());
  }
  if (file.header.e_machine != EM_CUDA) add_images_of_data(file, bytes, images);
  return {};
}

Status add_images_of_archive(ByteView archive, std::vector<ByteView>& images) {
  const Error damaged{"the archive is damaged or cut short", "make it again with ar"};
  for (size_t at = SARMAG; at < archive.size();) {
    ar_hdr header;
    if (archive.size() - at < sizeof header) return damaged;
    std::memcpy(&header, &archive[at], sizeof header);
    at += sizeof header;
    uint64_t size = UINT64_MAX;
    std::from_chars(std::begin(header.ar_size), std::end(header.ar_size), size);
    if (size > archive.size() - at) return damaged;
    const ByteView member = archive.subspan(at, size);
    if (text_of(member).starts_with(ELFMAG)) {
      REPRISE_TRY(add_images_of_elf(member, fmt::format("the member at byte {}", at), images));
    }
    at += round_up(size, 2);
  }
  return {};
}

bool looks_like_ptx(std::string_view text) {
  // Only comments come before the header.
  text = text.substr(0, kMiB);
  const size_t version = text.find(".version");
  return version != std::string_view::npos && text.substr(0, version).find('\0') > version &&
         text.find(".target", version) != std::string_view::npos;
}

}  // namespace

Result<std::vector<ByteView>> module_images(ByteView file) {
  const std::string_view text = text_of(file);
  if (is_fatbin(file)) return split_fatbins(file);
  std::vector<ByteView> images;
  if (text.starts_with(ELFMAG)) {
    REPRISE_TRY(add_images_of_elf(file, "it", images));
  } else if (text.starts_with(ARMAG)) {
    REPRISE_TRY(add_images_of_archive(file, images));
  } else if (text.starts_with("!<thin>")) {
    return Error{"it is a thin archive, which holds no code",
                 "give the object files that it names"};
  } else if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return Error{"it is UTF-16 or UTF-32 text, and PTX is ASCII", "save it as ASCII or UTF-8"};
  } else if (looks_like_ptx(text)) {
    images.push_back(file);
  } else {
    return Error{"it is not a program, library, object file, archive, fatbin, cubin or PTX file",
                 "give what nvcc produced"};
  }
  return images;
}

Result<std::map<std::string, size_t>> code_hashes(ByteView cubin) {
  constexpr std::string_view kPrefix = ".text.";
  const std::string what = "a cubin";
  const ElfFile file = REPRISE_TRY(open_elf(cubin, what));
  std::map<std::string, size_t> hashes;
  size_t read_bytes = 0;
  for (const Section& section : file.sections) {
    if (std::strncmp(section.name, kPrefix.data(), kPrefix.size()) != 0) continue;
    const std::string name = section.name + kPrefix.size();
    const std::string_view code = text_of(REPRISE_TRY(contents(section, what)));
    read_bytes += name.size() + code.size();
    if (read_bytes > cubin.size()) return unreadable(what);
    hashes[name] = std::hash<std::string_view>()(code);
  }
  return hashes;
}

unsigned cubin_arch(ByteView cubin) {
  constexpr unsigned char kFirstShiftedAbi = 8;  // From it on, the flags' second byte holds it.
  Elf64_Ehdr header;
  if (cubin.size() < sizeof header) return 0;
  std::memcpy(&header, cubin.data(), sizeof header);
  return header.e_flags >> (header.e_ident[EI_ABIVERSION] >= kFirstShiftedAbi ? 8 : 0) & 0xff;
}

bool is_elf_file(const std::string& path) {
  const Result<Fd> fd = open_file(path, O_RDONLY | O_NONBLOCK);
  std::array<std::byte, SELFMAG> magic{};
  return fd && read_exactly_at(fd->get(), magic, 0) && text_of(magic) == ELFMAG;
}

Result<bool> has_static_cuda_runtime(const std::string& path) {
  // Stripping removes the runtime's symbols but not its strings. A program might hold any one of
  // these for its own reasons; only the runtime both loads the driver and words its errors.
  constexpr std::array<std::string_view, 3> kMarks = {
      "libcuda.so", "cuGetExportTable",
      "CUDA driver version is insufficient for CUDA runtime version"};
  const ElfFile file = REPRISE_TRY(open_elf(path));
  const std::string_view constants = text_of(REPRISE_TRY(contents(file, ".rodata", path)));
  return std::all_of(kMarks.begin(), kMarks.end(), [&](std::string_view mark) {
    return constants.find(mark) != std::string_view::npos;
  });
}

}  // namespace reprise::binary
