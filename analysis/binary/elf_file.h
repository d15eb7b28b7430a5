// An ELF file's sections, through libelf. For this folder only.
#pragma once

#include <gelf.h>

#include <memory>
#include <string>
#include <vector>

#include "common/base/fd.h"

namespace reprise::binary {

struct Section {
  const char* name;  // Not measured, since a damaged file may give each section one long name.
  GElf_Shdr header;
  Elf_Scn* handle;
};

// The sections refer to `elf`, which refers to `fd`.
struct ElfFile {
  Fd fd;
  std::unique_ptr<Elf, int (*)(Elf*)> elf{nullptr, elf_end};
  GElf_Ehdr header{};
  std::vector<Section> sections;
};

[[nodiscard]] Error unreadable(const std::string& path);

Result<ElfFile> open_elf(const std::string& path);
// `what` stands for it in errors. The bytes must outlive the result.
Result<ElfFile> open_elf(ByteView bytes, const std::string& what);

// Empty if it takes no room in the file.
Result<ByteView> contents(const Section& section, const std::string& path);
// Empty if there is no such section.
Result<ByteView> contents(const ElfFile& file, const char* name, const std::string& path);

}  // namespace reprise::binary
