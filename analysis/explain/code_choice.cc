#include "analysis/explain/code_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "analysis/binary/elf.h"
#include "common/base/image_format.h"

namespace reprise::explain {
namespace {

using binary::PtxEntry;

bool can_run(const PtxEntry& entry, bool is_ptx, unsigned gpu) {
  // Only plain PTX is compiled for GPUs of a later major version.
  if (is_ptx && entry.suffix == '\0') return entry.arch <= gpu;
  return image_format::cubin_runs_on(gpu, entry.arch, entry.suffix);
}

// The newest, and of those the one that was made for the fewest GPUs. That last is a guess, which a
// report may make and a job may not: binary::running_cubins() keeps them all.
void keep_closest(std::vector<PtxEntry>& entries, bool is_ptx, unsigned gpu) {
  std::erase_if(entries, [&](const PtxEntry& entry) { return !can_run(entry, is_ptx, gpu); });
  if (entries.empty()) return;
  const auto rank = [](const PtxEntry& entry) {
    return std::tuple(entry.arch, entry.suffix == 'a', entry.suffix == 'f');
  };
  const auto best = rank(*std::ranges::max_element(entries, {}, rank));
  std::erase_if(entries, [&](const PtxEntry& entry) { return rank(entry) != best; });
}

}  // namespace

Result<unsigned> parse_gpu(std::string_view text) {
  std::string digits(text);
  if (digits.starts_with("sm_") || digits.starts_with("compute_")) {
    digits.erase(0, digits.find('_') + 1);
  }
  if (digits.ends_with('a') || digits.ends_with('f')) digits.pop_back();
  if (digits.size() > 2 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  unsigned gpu = 0;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, gpu).ptr != end || gpu < 10 || gpu > 999) {
    return Error{fmt::format("`{}` is not a GPU architecture", text), "give one such as sm_90"};
  }
  return gpu;
}

std::string target_name(std::string_view prefix, const PtxEntry& entry) {
  std::string name = fmt::format("{}_{}", prefix, entry.arch);
  if (entry.suffix != '\0') name += entry.suffix;
  return name;
}

Result<ModuleCode> code_in(ByteView image) {
  ModuleCode code;
  code.ptx = REPRISE_TRY(binary::ptx_entries(image));
  code.cubins = REPRISE_TRY(binary::cubin_entries(image));
  if (!binary::is_fatbin(image) && !code.cubins.empty()) {
    code.cubins.front().arch = binary::cubin_arch(image);
  }
  return code;
}

ModuleCode chosen(ModuleCode code, const CodeChoice& choice) {
  if (choice.gpu) {
    keep_closest(code.ptx, true, *choice.gpu);
    keep_closest(code.cubins, false, *choice.gpu);
  }
  const bool takes_machine_code = !choice.prefers_ptx() && !code.cubins.empty();
  if (takes_machine_code || choice.analysis == Analysis::kSass) code.ptx.clear();
  return code;
}

}  // namespace reprise::explain
