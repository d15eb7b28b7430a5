#include "analysis/binary/loaded_code.h"

#include <algorithm>

#include "analysis/binary/elf_file.h"
#include "common/base/image_format.h"

namespace reprise::binary {

Result<std::vector<PtxEntry>> running_cubins(ByteView image, const LoadedCode& code) {
  std::vector<PtxEntry> cubins = REPRISE_TRY(cubin_entries(image));
  if (!is_fatbin(image)) return cubins;
  const std::vector<PtxEntry> sources = REPRISE_TRY(source_entries(image));
  const bool can_compile = std::ranges::count(sources, code.ptx_target, &PtxEntry::arch) != 0;
  const unsigned target = code.binary_target;
  std::erase_if(cubins, [&](const PtxEntry& cubin) {
    if (can_compile) return code.prefers_ptx || cubin.arch != target;
    return !image_format::cubin_runs_on(target, cubin.arch, cubin.suffix);
  });
  if (cubins.empty()) return cubins;
  const unsigned newest = std::ranges::max(cubins, {}, &PtxEntry::arch).arch;
  std::erase_if(cubins, [&](const PtxEntry& cubin) { return cubin.arch != newest; });
  return cubins;
}

Result<std::vector<PtxEntry>> sibling_cubins(ByteView image, const LoadedCode& code) {
  if (!is_fatbin(image)) return std::vector<PtxEntry>();
  std::vector<PtxEntry> sources = REPRISE_TRY(source_entries(image));
  std::erase_if(sources, [&](const PtxEntry& source) { return source.arch != code.ptx_target; });
  std::vector<PtxEntry> cubins = REPRISE_TRY(cubin_entries(image));
  std::erase_if(cubins, [&](const PtxEntry& cubin) {
    return sources.size() != 1 || cubin.arch < code.ptx_target ||
           cubin.suffix != sources.front().suffix;
  });
  std::ranges::stable_sort(cubins, {}, &PtxEntry::arch);
  return cubins;
}

unsigned cubin_ptx_target(ByteView cubin) {
  constexpr unsigned char kFirstAbiWithNote = 8;
  constexpr size_t kInNote = 26;  // After the note's header, its owner's name and a version.
  const Result<ElfFile> file = open_elf(cubin, "a cubin");
  if (!file) return 0;
  if (file->header.e_ident[EI_ABIVERSION] < kFirstAbiWithNote)
    return file->header.e_flags >> 16 & 0xff;
  const Result<ByteView> note = contents(*file, ".note.nv.cuinfo", "a cubin");
  if (!note || note->size() < kInNote + sizeof(uint16_t)) return 0;
  return image_format::read_at<uint16_t>(note->data(), kInNote);
}

}  // namespace reprise::binary
