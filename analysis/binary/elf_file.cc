#include "analysis/binary/elf_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cstring>

namespace reprise::binary {
namespace {

void start_libelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

Result<ElfFile> with_sections(ElfFile file, const std::string& path) {
  Elf* elf = file.elf.get();
  GElf_Ehdr& header = file.header;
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

}  // namespace

Error unreadable(const std::string& path) {
  return {fmt::format("{} is not a whole ELF file", path), "give a compiled program or library"};
}

Result<ElfFile> open_elf(const std::string& path) {
  start_libelf();
  ElfFile file;
  // Opening a FIFO must not wait for a writer.
  file.fd = REPRISE_TRY(open_file(path, O_RDONLY | O_NONBLOCK));
  file.elf.reset(elf_begin(file.fd.get(), ELF_C_READ_MMAP, nullptr));
  return with_sections(std::move(file), path);
}

// libelf does not write to an image that is only read.
Result<ElfFile> open_elf(ByteView bytes, const std::string& what) {
  start_libelf();
  ElfFile file;
  file.elf.reset(elf_memory(const_cast<char*>(text_of(bytes).data()), bytes.size()));
  return with_sections(std::move(file), what);
}

Result<ByteView> contents(const Section& section, const std::string& path) {
  if (section.header.sh_type == SHT_NOBITS) return ByteView();
  const Elf_Data* data = elf_rawdata(section.handle, nullptr);
  if (data == nullptr) return unreadable(path);
  return ByteView(static_cast<const std::byte*>(data->d_buf), data->d_size);
}

Result<ByteView> contents(const ElfFile& file, const char* name, const std::string& path) {
  for (const Section& section : file.sections) {
    if (std::strcmp(section.name, name) == 0 && section.header.sh_type != SHT_NOBITS)
      return contents(section, path);
  }
  return ByteView();
}

}  // namespace reprise::binary
