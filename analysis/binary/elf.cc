#include "analysis/binary/elf.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>

#include <algorithm>
#include <array>
#include <memory>

#include "analysis/binary/fatbin.h"
#include "common/base/fd.h"

namespace reprise::binary {
namespace {

struct Section {
  std::string_view name;
  GElf_Shdr header;
  Elf_Scn* handle;
};

// The sections refer to `elf`, which refers to `fd`.
struct ElfFile {
  Fd fd;
  std::unique_ptr<Elf, int (*)(Elf*)> elf{nullptr, elf_end};
  std::vector<Section> sections;
};

Error unreadable(const std::string& path) {
  return {fmt::format("{} is not a whole ELF file", path), "give a compiled program or library"};
}

Result<ElfFile> open_elf(const std::string& path) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  ElfFile file;
  // Opening a FIFO must not wait for a writer.
  file.fd = REPRISE_TRY(open_file(path, O_RDONLY | O_NONBLOCK));
  file.elf.reset(elf_begin(file.fd.get(), ELF_C_READ_MMAP, nullptr));
  Elf* elf = file.elf.get();
  GElf_Ehdr header;
  size_t names = 0;
  if (!gelf_getehdr(elf, &header) || elf_getshdrstrndx(elf, &names) != 0) return unreadable(path);
  for (Elf_Scn* handle = elf_nextscn(elf, nullptr); handle; handle = elf_nextscn(elf, handle)) {
    Section section{.handle = handle};
    if (!gelf_getshdr(handle, &section.header)) return unreadable(path);
    const char* name = elf_strptr(elf, names, section.header.sh_name);
    if (name == nullptr) return unreadable(path);
    section.name = name;
    file.sections.push_back(section);
  }
  // libelf takes a file that was cut short for one without sections.
  if (header.e_shoff != 0 && file.sections.empty()) return unreadable(path);
  return file;
}

// Empty if there is no such section.
Result<ByteView> contents(const ElfFile& file, std::string_view name, const std::string& path) {
  for (const Section& section : file.sections) {
    if (section.name != name || section.header.sh_type == SHT_NOBITS) continue;
    const Elf_Data* data = elf_rawdata(section.handle, nullptr);
    if (data == nullptr) return unreadable(path);
    return ByteView(static_cast<const std::byte*>(data->d_buf), data->d_size);
  }
  return ByteView();
}

}  // namespace

bool is_elf_file(const std::string& path) {
  const Result<Fd> fd = open_file(path, O_RDONLY | O_NONBLOCK);
  std::array<std::byte, SELFMAG> magic{};
  return fd && read_exactly_at(fd->get(), magic, 0) && text_of(magic) == ELFMAG;
}

Result<std::vector<Bytes>> embedded_fatbins(const std::string& path) {
  const ElfFile file = REPRISE_TRY(open_elf(path));
  std::vector<Bytes> fatbins;
  // The second holds the relocatable code of a program built with -rdc.
  for (const char* name : {".nv_fatbin", "__nv_relfatbin"}) {
    const auto views = split_fatbins(REPRISE_TRY(contents(file, name, path)));
    if (!views) return views.error().within(path);
    for (const ByteView view : *views) fatbins.emplace_back(view.begin(), view.end());
  }
  return fatbins;
}

Result<std::vector<std::string>> needed_libraries(const std::string& path) {
  const ElfFile file = REPRISE_TRY(open_elf(path));
  std::vector<std::string> libraries;
  for (const Section& section : file.sections) {
    if (section.header.sh_type != SHT_DYNAMIC) continue;
    Elf_Data* data = elf_getdata(section.handle, nullptr);
    if (data == nullptr) return unreadable(path);
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; ++i) {
      if (entry.d_tag != DT_NEEDED) continue;
      const char* name = elf_strptr(file.elf.get(), section.header.sh_link, entry.d_un.d_val);
      if (name == nullptr) return unreadable(path);
      libraries.emplace_back(name);
    }
  }
  return libraries;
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
