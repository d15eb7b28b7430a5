#include "analysis/explain/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "analysis/binary/cubin.h"
#include "analysis/binary/elf.h"
#include "analysis/binary/limits.h"
#include "analysis/explain/names.h"

namespace reprise::explain {
namespace {

using binary::PtxEntry;

constexpr size_t kMaxFailures = 16;
constexpr size_t kMaxTargets = 64;
constexpr int64_t kBestUnderstood = 90;

struct MachineCode {
  Catalog::Kernel kernel;
  // Of a kernel's versions, those with the highest are taken.
  std::tuple<bool, int64_t, unsigned, char> rank;
  size_t hash = 0;
};

// What one module holds.
struct Contents {
  std::vector<Catalog::Kernel> from_ptx;
  std::vector<MachineCode> machine_code;
  Status status;
};

void keep_highest(std::vector<MachineCode>& versions) {
  std::map<std::string, decltype(MachineCode::rank)> highest;
  for (const MachineCode& version : versions) {
    auto& rank = highest.try_emplace(version.kernel.mangled, version.rank).first->second;
    rank = std::max(rank, version.rank);
  }
  std::set<std::pair<std::string, size_t>> seen;
  std::erase_if(versions, [&](const MachineCode& version) {
    const std::string& name = version.kernel.mangled;
    return version.rank != highest.at(name) || !seen.emplace(name, version.hash).second;
  });
}

class Cataloger {
 public:
  Cataloger(const CodeChoice& choice, std::string_view filter, uint64_t file_bytes)
      : choice_(choice),
        filter_(filter),
        room_bytes_(binary::kMaxPtxBytes + binary::kMaxExpansion * file_bytes) {}

  Result<Catalog> run(const std::vector<ByteView>& images, const Workers& workers) {
    contents_.resize(images.size());
    catalog_.module_counts.all = images.size();
    std::vector<Task> tasks;
    for (size_t index = 0; index < images.size(); ++index) {
      catalog_.modules.push_back({images[index]});
      Result<Task> task = plan(index);
      if (task) tasks.push_back(task.take());
      if (!task) contents_[index].status = task.error();
    }
    const Catalog::Counts& counts = catalog_.module_counts;
    if (!targets_.empty() && counts.without_code + counts.only_ptx == counts.all) return lacking();
    workers.run("listing kernels", tasks);
    gather();
    return std::move(catalog_);
  }

 private:
  [[nodiscard]] bool is_wanted(const std::string& mangled) const {
    return mangled.find(filter_) != std::string::npos ||
           demangled(mangled).find(filter_) != std::string::npos;
  }

  [[nodiscard]] Error lacking() const {
    std::vector<std::string> names;
    names.reserve(targets_.size());
    for (const auto& [is_ptx, arch, name] : targets_) names.push_back(name);
    const std::string gpu = choice_.gpu ? fmt::format(" that sm_{} runs", *choice_.gpu) : "";
    const bool has_ptx = catalog_.module_counts.only_ptx > 0;
    return {fmt::format("it has no {}code{}, only {}", has_ptx ? "machine " : "", gpu,
                        fmt::join(names, ", ")),
            has_ptx ? "use --analysis ptx" : "give one of those to --arch"};
  }

  Status take_room(const PtxEntry& entry, Task& task) {
    if (entry.text_size_bytes > binary::kMaxPtxBytes) return binary::ptx_too_long();
    if (entry.text_size_bytes > room_bytes_) {
      return Error{
          fmt::format("its modules unpack to over {} times its size", binary::kMaxExpansion),
          "give them one at a time, or rebuild it if it is damaged"};
    }
    room_bytes_ -= entry.text_size_bytes;
    task.held_bytes = std::max(task.held_bytes, entry.text_size_bytes);
    task.code_bytes += entry.text_size_bytes;
    return {};
  }

  Result<Task> plan(size_t index) {
    const ModuleCode all = REPRISE_TRY(code_in(catalog_.modules[index].image));
    if (all.ptx.size() > kMaxTargets) {
      return Error{fmt::format("a module has PTX for over {} targets", kMaxTargets),
                   "rebuild it with fewer"};
    }
    for (const PtxEntry& it : all.ptx) targets_.emplace(true, it.arch, target_name("compute", it));
    for (const PtxEntry& it : all.cubins) targets_.emplace(false, it.arch, target_name("sm", it));
    const ModuleCode& code = catalog_.modules[index].code = chosen(all, choice_);
    if (code.empty()) {
      const bool has_ptx = !chosen(all, {Analysis::kPtx, choice_.gpu}).empty();
      ++(has_ptx ? catalog_.module_counts.only_ptx : catalog_.module_counts.without_code);
    }
    Task task{.run = [this, index] {
      // What follows the last failure that is reported is not looked at.
      if (index > last_needed_) return;
      contents_[index].status = read(index, contents_[index]);
      if (!contents_[index].status) note_failure(index);
    }};
    for (const PtxEntry& entry : code.ptx) REPRISE_TRY(take_room(entry, task));
    for (const PtxEntry& entry : code.cubins) REPRISE_TRY(take_room(entry, task));
    return task;
  }

  void note_failure(size_t index) {
    const std::scoped_lock lock(mutex_);
    failed_.insert(index);
    if (failed_.size() >= kMaxFailures) last_needed_ = *failed_.rbegin();
  }

  Status read(size_t index, Contents& contents) const {
    const ModuleCode& code = catalog_.modules[index].code;
    std::set<std::string> with_ptx;
    std::vector<Catalog::Kernel> kernels;
    for (const PtxEntry& entry : code.ptx) {
      const ptx::Module module = REPRISE_TRY(ptx::parse(REPRISE_TRY(binary::decompress(entry))));
      for (const ptx::Function& function : module.functions) {
        if (!function.is_kernel || !function.has_body || !is_wanted(function.name)) continue;
        if (with_ptx.insert(function.name).second) kernels.push_back({function.name, index});
      }
    }
    contents.from_ptx = std::move(kernels);
    for (size_t cubin = 0; cubin < code.cubins.size(); ++cubin) {
      REPRISE_TRY(read_cubin(index, cubin, with_ptx, contents.machine_code));
    }
    keep_highest(contents.machine_code);
    contents.machine_code.shrink_to_fit();
    return {};
  }

  Status read_cubin(size_t module, size_t index, const std::set<std::string>& with_ptx,
                    std::vector<MachineCode>& found) const {
    const PtxEntry& entry = catalog_.modules[module].code.cubins[index];
    const std::string bytes = REPRISE_TRY(binary::decompress(entry));
    const binary::Cubin cubin = REPRISE_TRY(binary::Cubin::parse(bytes_of(bytes)));
    auto hashes = REPRISE_TRY(binary::code_hashes(bytes_of(bytes)));
    // With a GPU, each module has made its choice.
    decltype(MachineCode::rank) rank{cubin.is_linked, 0, 0, '\0'};
    if (!choice_.gpu) {
      rank = {cubin.is_linked, -std::abs(entry.arch - kBestUnderstood), entry.arch, entry.suffix};
    }
    for (size_t position = 0; position < cubin.kernels.size(); ++position) {
      const binary::Cubin::Kernel& kernel = cubin.kernels[position];
      if (with_ptx.contains(kernel.name) || !is_wanted(kernel.name)) continue;
      const size_t constants = std::hash<std::string_view>()(text_of(kernel.constants));
      found.push_back({{kernel.name, module, index, position, kernel.code_bytes},
                       rank,
                       hashes[kernel.name] ^ constants});
    }
    return {};
  }

  void gather() {
    std::vector<Catalog::Kernel>& kernels = catalog_.kernels;
    std::vector<MachineCode> machine_code;
    for (size_t index = 0; index < contents_.size(); ++index) {
      Contents& contents = contents_[index];
      std::ranges::move(contents.from_ptx, std::back_inserter(kernels));
      std::ranges::move(contents.machine_code, std::back_inserter(machine_code));
      if (contents.status) continue;
      const Error& error = contents.status.error();
      catalog_.failures.push_back(
          contents_.size() == 1 ? error : error.within(fmt::format("module {}", index)));
      if (catalog_.failures.size() == kMaxFailures) break;
    }
    keep_highest(machine_code);
    std::map<std::string, std::vector<size_t>> with_ptx;
    for (size_t index = 0; choice_.prefers_ptx() && index < kernels.size(); ++index) {
      with_ptx[kernels[index].mangled].push_back(index);
    }
    for (MachineCode& version : machine_code) {
      const auto namesakes = with_ptx.find(version.kernel.mangled);
      if (namesakes == with_ptx.end()) {
        kernels.push_back(std::move(version.kernel));
        continue;
      }
      for (const size_t index : std::exchange(namesakes->second, {})) {
        kernels[index].is_also_without_ptx = true;
      }
    }
  }

  CodeChoice choice_;
  std::string_view filter_;
  uint64_t room_bytes_;
  Catalog catalog_;
  std::vector<Contents> contents_;                             // For each module.
  std::set<std::tuple<bool, unsigned, std::string>> targets_;  // All in the file, as it lists them.
  std::mutex mutex_;
  std::set<size_t> failed_;
  std::atomic<size_t> last_needed_ = SIZE_MAX;
};

}  // namespace

Result<Catalog> catalog_of(ByteView file, const CodeChoice& choice, std::string_view filter,
                           const Workers& workers) {
  const std::vector<ByteView> images = REPRISE_TRY(binary::module_images(file));
  return Cataloger(choice, filter, file.size()).run(images, workers);
}

}  // namespace reprise::explain
