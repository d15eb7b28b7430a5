#include "analysis/binary/cubin.h"

#include <cstring>

#include "analysis/binary/elf.h"
#include "analysis/binary/elf_file.h"

namespace reprise::binary {
namespace {

constexpr const char* kWhat = "a cubin";
constexpr size_t kMaxParameters = 32'768;

// In a symbol's st_other.
constexpr unsigned char kManagedFlag = 0x4;
constexpr unsigned char kEntryFlag = 0x10;

constexpr uint32_t kAttributesSection = SHT_LOPROC;
// An attribute has a format, a kind, and 16 bits that are a value or the size of what follows.
constexpr uint8_t kSizedFormat = 4;
constexpr uint8_t kParameterBank = 0x0a;
constexpr uint8_t kParameter = 0x17;
constexpr uint8_t kLargeParameter = 0x45;
constexpr uint8_t kBlocksAreClusters = 0x5b;

// Zero past the end.
template <typename T>
T field(ByteView bytes, size_t offset) {
  T value{};
  if (offset <= bytes.size() && bytes.size() - offset >= sizeof value)
    std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// Zero if the section has no bank's name, as ".nv.constant3" is.
char bank_of(const Section& section) {
  constexpr std::string_view kPrefix = ".nv.constant";
  return std::strncmp(section.name, kPrefix.data(), kPrefix.size()) == 0
             ? section.name[kPrefix.size()]
             : '\0';
}

Status read_attributes(ByteView bytes, Cubin::Kernel& kernel) {
  while (bytes.size() >= 4) {
    const auto kind = field<uint8_t>(bytes, 1);
    const size_t size = field<uint8_t>(bytes, 0) == kSizedFormat ? field<uint16_t>(bytes, 2) : 0;
    if (size > bytes.size() - 4) return unreadable(kWhat);
    const ByteView value = bytes.subspan(4, size);
    bytes = bytes.subspan(4 + size);
    if (kind == kParameterBank) kernel.parameters_at = field<uint16_t>(value, 4);
    if (kind == kBlocksAreClusters) kernel.blocks_are_clusters = true;
    if (kind != kParameter && kind != kLargeParameter) continue;
    const size_t ordinal = field<uint16_t>(value, 4);
    // Each parameter has an attribute, so what is left bounds their number.
    if (ordinal >= kMaxParameters ||
        ordinal >= std::max(kernel.parameters.size(), bytes.size() + 1))
      return unreadable(kWhat);
    if (ordinal >= kernel.parameters.size()) kernel.parameters.resize(ordinal + 1);
    kernel.parameters[ordinal] = {field<uint16_t>(value, 6), kind == kParameter
                                                                 ? field<uint32_t>(value, 8) >> 18
                                                                 : field<uint16_t>(value, 8)};
  }
  return {};
}

class Reader {
 public:
  Reader(const ElfFile& file, size_t size_bytes) : file_(file), room_bytes_(4 * size_bytes) {}

  Result<Cubin> run() {
    for (const Section& section : file_.sections) {
      if (section.header.sh_type == SHT_SYMTAB && symbols_.empty())
        REPRISE_TRY(read_symbols(section));
    }
    for (const Section& section : file_.sections) {
      const GElf_Shdr& header = section.header;
      const bool relocates = header.sh_type == SHT_RELA || header.sh_type == SHT_REL;
      const Section* owner = section_at(header.sh_info);
      if (relocates && owner != nullptr && bank_of(*owner) == '4')
        REPRISE_TRY(read_addresses(section, *owner));
      const auto kernel = kernel_in_section_.find(header.sh_info);
      if (relocates || kernel == kernel_in_section_.end()) continue;
      if (header.sh_type == kAttributesSection)
        REPRISE_TRY(read_attributes(REPRISE_TRY(take(section)), cubin_.kernels[kernel->second]));
      if (bank_of(section) == '2') {
        const ByteView bytes = REPRISE_TRY(take(section));
        cubin_.kernels[kernel->second].constants.assign(bytes.begin(), bytes.end());
      }
    }
    return std::move(cubin_);
  }

 private:
  // Sections and names may overlap in a damaged file, and must not add up to much more than it.
  Status spend(size_t size_bytes) {
    if (size_bytes > room_bytes_) return unreadable(kWhat);
    room_bytes_ -= size_bytes;
    return {};
  }

  Result<ByteView> take(const Section& section) {
    const ByteView bytes = REPRISE_TRY(contents(section, kWhat));
    REPRISE_TRY(spend(bytes.size()));
    return bytes;
  }

  [[nodiscard]] const Section* section_at(size_t index) const {
    return index > 0 && index <= file_.sections.size() ? &file_.sections[index - 1] : nullptr;
  }

  [[nodiscard]] Cubin::Symbol::Kind kind_of(const Elf64_Sym& symbol) const {
    using Kind = Cubin::Symbol::Kind;
    const Section* home = section_at(symbol.st_shndx);
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) return Kind::kFunction;
    if (ELF64_ST_TYPE(symbol.st_info) == STT_SECTION || home == nullptr) return Kind::kOther;
    if ((symbol.st_other & kManagedFlag) != 0) return Kind::kManaged;
    if (bank_of(*home) == '3') return Kind::kConstant;
    return std::strncmp(home->name, ".nv.global", 10) == 0 ? Kind::kDevice : Kind::kOther;
  }

  Status read_symbols(const Section& table) {
    const ByteView bytes = REPRISE_TRY(take(table));
    for (uint32_t index = 0; index < bytes.size() / sizeof(Elf64_Sym); ++index) {
      const auto symbol = field<Elf64_Sym>(bytes, index * sizeof(Elf64_Sym));
      const char* name = elf_strptr(file_.elf.get(), table.header.sh_link, symbol.st_name);
      if (name == nullptr) return unreadable(kWhat);
      symbols_.push_back({kind_of(symbol), name, symbol.st_value, symbol.st_size});
      const Cubin::Symbol& read = symbols_.back();
      REPRISE_TRY(spend(read.name.size()));
      if (read.kind == Cubin::Symbol::Kind::kConstant) cubin_.constants.push_back(read);
      if (read.kind == Cubin::Symbol::Kind::kDevice || read.kind == Cubin::Symbol::Kind::kManaged) {
        // A name that two have says nothing.
        const auto [entry, is_new] = cubin_.variables.try_emplace(read.name, read);
        if (!is_new) entry->second.kind = Cubin::Symbol::Kind::kOther;
      }
      if (read.kind != Cubin::Symbol::Kind::kFunction || (symbol.st_other & kEntryFlag) == 0 ||
          symbol.st_shndx == SHN_UNDEF)
        continue;
      kernel_in_section_[symbol.st_shndx] = cubin_.kernels.size();
      cubin_.kernels.push_back({read.name, index, symbol.st_size});
    }
    return {};
  }

  Status read_addresses(const Section& relocations, const Section& bank) {
    constexpr uint32_t kWholeAddress = 2;
    constexpr uint32_t kWholeGenericAddress = 4;
    const bool has_addends = relocations.header.sh_type == SHT_RELA;
    const size_t entry_bytes = has_addends ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    const ByteView bytes = REPRISE_TRY(take(relocations));
    const ByteView initial = REPRISE_TRY(contents(bank, kWhat));
    for (size_t at = 0; at + entry_bytes <= bytes.size(); at += entry_bytes) {
      const auto entry = field<Elf64_Rel>(bytes, at);
      const uint32_t type = ELF64_R_TYPE(entry.r_info);
      if (ELF64_R_SYM(entry.r_info) >= symbols_.size()) return unreadable(kWhat);
      if (type != kWholeAddress && type != kWholeGenericAddress) continue;
      const Cubin::Symbol& symbol = symbols_[ELF64_R_SYM(entry.r_info)];
      REPRISE_TRY(spend(symbol.name.size()));
      cubin_.addresses[entry.r_offset] = {symbol, has_addends
                                                      ? field<int64_t>(bytes, at + sizeof entry)
                                                      : field<int64_t>(initial, entry.r_offset)};
    }
    return {};
  }

  const ElfFile& file_;
  size_t room_bytes_;
  Cubin cubin_;
  std::vector<Cubin::Symbol> symbols_;
  std::map<size_t, size_t> kernel_in_section_;
};

}  // namespace

Result<Cubin> Cubin::parse(ByteView bytes) {
  const ElfFile file = REPRISE_TRY(open_elf(bytes, kWhat));
  if (file.header.e_ident[EI_CLASS] != ELFCLASS64) return unreadable(kWhat);
  Cubin cubin = REPRISE_TRY(Reader(file, bytes.size()).run());
  cubin.arch = cubin_arch(bytes);
  cubin.is_linked = file.header.e_type == ET_EXEC;
  return cubin;
}

}  // namespace reprise::binary
