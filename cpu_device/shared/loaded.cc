#include "cpu_device/shared/loaded.h"

#include <link.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

#include "common/base/log.h"

namespace reprise::cpu {
namespace {

const ElfW(Dyn) * find_tag(const ElfW(Dyn) * entry, ElfW(Sxword) tag) {
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
  return entry->d_tag == tag ? entry : nullptr;
}

const ElfW(Dyn) * dynamic_section(const dl_phdr_info& object) {
  for (size_t i = 0; i < object.dlpi_phnum; ++i) {
    if (object.dlpi_phdr[i].p_type == PT_DYNAMIC)
      return reinterpret_cast<const ElfW(Dyn)*>(object.dlpi_addr + object.dlpi_phdr[i].p_vaddr);
  }
  return nullptr;
}

bool needs(const dl_phdr_info& object, std::string_view library) {
  const ElfW(Dyn)* entry = dynamic_section(object);
  const ElfW(Dyn)* table = entry == nullptr ? nullptr : find_tag(entry, DT_STRTAB);
  if (table == nullptr) return false;
  // The loader relocates this entry only where the section is writable.
  const ElfW(Addr) at = table->d_un.d_ptr;
  const auto* names =
      reinterpret_cast<const char*>(at < object.dlpi_addr ? object.dlpi_addr + at : at);
  for (; (entry = find_tag(entry, DT_NEEDED)) != nullptr; ++entry) {
    if (std::string_view(names + entry->d_un.d_val).starts_with(library)) return true;
  }
  return false;
}

// Before an interpreter can have loaded anything.
[[gnu::constructor]] void look_at_start() { is_cuda_program(); }

}  // namespace

bool is_cuda_program() {
  const auto is_linked = [](dl_phdr_info* object, size_t, void*) {
    return needs(*object, "libcudart.so") || needs(*object, "libnccl.so") ? 1 : 0;
  };
  static const bool linked = dl_iterate_phdr(is_linked, nullptr) != 0;
  return linked;
}

bool hides_device() {
  const auto is_framework = [](dl_phdr_info* object, size_t, void*) {
    if (!needs(*object, "libcudart.so") || !needs(*object, "libcublas.so")) return 0;
    const std::string_view path = object->dlpi_name;
    say("{} needs cuBLAS, so it is not shown the CPU device", path.substr(path.rfind('/') + 1));
    return 1;
  };
  static const bool hides = std::getenv("REPRISE_CPU_SHOWN") == nullptr && !is_cuda_program() &&
                            dl_iterate_phdr(is_framework, nullptr) != 0;
  return hides;
}

// The loader has no call for this. It reads the name anew at each search, so the entry is pointed
// at the name's tail, which nobody asks for.
void give_up_soname() {
  const ElfW(Dyn)* soname = find_tag(_DYNAMIC, DT_SONAME);
  if (soname != nullptr) const_cast<ElfW(Dyn)*>(soname)->d_un.d_val += std::strlen("lib");
}

}  // namespace reprise::cpu
