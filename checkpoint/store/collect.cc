// Store::collect. Manifests go first, and durably, so that no crash leaves one without its packs.

#include <algorithm>
#include <map>

#include "checkpoint/store/envelope.h"
#include "checkpoint/store/host_files.h"
#include "checkpoint/store/pack.h"
#include "checkpoint/store/store.h"
#include "common/base/function_ref.h"

namespace reprise {
namespace {

// The chunks that the remaining manifests may name.
class Needed {
 public:
  void add(uint64_t id, const Result<msg::Manifest>& manifest) {
    if (!manifest) {
      all_up_to_cut_ = std::max(all_up_to_cut_, id);
      return;
    }
    for (const msg::ChunkRef& chunk : chunks_by_pack(manifest->ranks))
      packs_[chunk.pack].insert(chunk.hash);
  }

  [[nodiscard]] bool has_all_of(uint64_t pack) const {
    return PackId::of(pack).cut <= all_up_to_cut_;
  }
  // Null if there are none.
  [[nodiscard]] const ChunkHashes* in(uint64_t pack) const {
    const auto found = packs_.find(pack);
    return found == packs_.end() ? nullptr : &found->second;
  }

 private:
  std::map<uint64_t, ChunkHashes> packs_;
  uint64_t all_up_to_cut_ = 0;
};

// Decides on manifests from the newest to the oldest.
class Retention {
 public:
  Retention(const StoreLayout& layout, size_t keep) : packs_(layout), left_(keep) {}

  bool keeps(Record kind, const Result<msg::Manifest>& manifest) {
    if (!manifest || kind != Record::kPublished) return left_ > 0;
    const bool in_job = manifest->tier == msg::Tier::kJob;
    const bool outlives_a_node = manifest->tier != msg::Tier::kLocal;
    if (left_ == 0 && (!in_job || has_one_in_job_) && (!outlives_a_node || outlives_a_node_) &&
        (!is_anchor(*manifest) || has_anchor_))
      return false;
    // One that has lost a pack stays, and takes no other's place.
    if (!packs_.check_present(chunks_by_pack(manifest->ranks))) return true;
    outlives_a_node_ |= outlives_a_node;
    has_one_in_job_ |= in_job;
    has_anchor_ |= is_anchor(*manifest);
    left_ -= left_ != 0;
    return true;
  }

 private:
  PackReader packs_;  // One for all manifests, since they name mostly the same packs.
  size_t left_;
  bool outlives_a_node_ = false;
  bool has_one_in_job_ = false;
  bool has_anchor_ = false;
};

// It may be of a newer format, or the disk's error may pass. It could be the only anchor.
bool may_be_whole(const StoreLayout& layout, RecordFile record) {
  const Result<Bytes> sealed = layout.read(record);
  return !sealed || unseal(*sealed);
}

struct Sorted {
  std::vector<RecordFile> unwanted;  // From the newest.
  Needed needed;
  uint64_t highest_left = 0;
};

Result<Sorted> sort_out(const StoreLayout& layout, size_t keep,
                        FunctionRef<Result<msg::Manifest>(RecordFile)> read) {
  const std::vector<RecordFile> records = REPRISE_TRY(layout.records());
  Sorted sorted;
  Retention retention(layout, keep);
  for (auto record = records.rbegin(); record != records.rend(); ++record) {
    bool kept = record->kind == Record::kReserved;
    if (!kept && record->kind != Record::kDraft) {
      const Result<msg::Manifest> manifest = read(*record);
      kept =
          retention.keeps(record->kind, manifest) || (!manifest && may_be_whole(layout, *record));
      if (kept) sorted.needed.add(record->id, manifest);
    }
    if (kept) sorted.highest_left = std::max(sorted.highest_left, record->id);
    if (!kept) sorted.unwanted.push_back(*record);
  }
  return sorted;
}

uint64_t size_bytes_of(FileSystem& files, const std::string& path) {
  const auto file = files.open(path);
  const Result<uint64_t> size_bytes = file ? (*file)->size_bytes() : file.error();
  return size_bytes ? *size_bytes : 0;
}

// What is left of a pack that is worth writing again.
struct Compacted {
  std::vector<msg::ChunkRef> live;
  uint64_t freed_bytes = 0;
};

std::optional<Compacted> plan_compaction(FileSystem& files, const std::string& path,
                                         const ChunkHashes& needed, Compaction compaction) {
  const Result<PackFile> pack = PackFile::open(files, path);
  if (!pack || !pack->index()) return std::nullopt;
  Compacted plan;
  uint64_t live_bytes = 0;
  for (const msg::ChunkRef& chunk : pack->index()->chunks) {
    if (needed.contains(chunk.hash)) plan.live.push_back(chunk);
    (needed.contains(chunk.hash) ? live_bytes : plan.freed_bytes) += bytes_on_disk(chunk);
  }
  if (plan.freed_bytes <= (compaction == Compaction::kAll ? 0 : live_bytes)) return std::nullopt;
  return plan;
}

// A pack that cannot be read, or for whose copy there is no room, stays.
uint64_t compact_packs(const StoreLayout& layout, HostFiles* hosts,
                       const StoreLayout::Copies& packs, const Needed& needed,
                       Compaction compaction) {
  PackReader reader(layout);
  uint64_t freed_bytes = 0;
  std::map<size_t, msg::CopyPacks> errands;
  uint64_t freed_by_errands = 0;
  for (const auto& [pack, paths] : packs) {
    if (needed.has_all_of(pack) || needed.in(pack) == nullptr) continue;
    for (const std::string& path : paths) {
      const auto plan = plan_compaction(layout.files(), path, *needed.in(pack), compaction);
      if (!plan) continue;
      if (const auto place = hosts != nullptr ? hosts->place_of(path) : std::nullopt) {
        const std::string folder = place->path.substr(0, place->path.find('/'));
        errands[place->host].copies.push_back({pack, folder, plan->live});
        freed_by_errands += plan->freed_bytes;
      } else if (rewrite_pack(reader, plan->live, layout.files(), path)) {
        freed_bytes += plan->freed_bytes;
      }
    }
  }
  return freed_bytes + (!errands.empty() && hosts->copy(errands) ? freed_by_errands : 0);
}

Status remove_drafts(const StoreLayout& layout) {
  for (const std::string& folder : layout.pack_folders()) {
    const auto names = layout.files().list(folder);
    for (size_t i = 0; names && i < names->size(); ++i) {
      if ((*names)[i].ends_with(kDraftSuffix))
        REPRISE_TRY(layout.files().remove(folder + "/" + (*names)[i]));
    }
  }
  return {};
}

// Removing comes first, since compacting needs room.
Status remove_chunks(const StoreLayout& layout, HostFiles* hosts, const Needed& needed,
                     Compaction compaction, Collected& collected) {
  REPRISE_TRY(remove_drafts(layout));
  const StoreLayout::Copies packs = REPRISE_TRY(layout.packs());
  for (const auto& [pack, paths] : packs) {
    if (needed.has_all_of(pack) || needed.in(pack) != nullptr) continue;
    for (const std::string& path : paths) {
      collected.freed_bytes += size_bytes_of(layout.files(), path);
      REPRISE_TRY(layout.files().remove(path));
    }
    ++collected.packs;
  }
  collected.freed_bytes += compact_packs(layout, hosts, packs, needed, compaction);
  return {};
}

}  // namespace

Result<Collected> Store::collect(size_t keep, Compaction compaction) const {
  if (keep == 0) return Error{"cannot collect every checkpoint", "keep at least one"};
  const uint64_t highest = REPRISE_TRY(highest_id());
  if (highest == 0) return Collected{};
  const auto [unwanted, needed, highest_left] =
      REPRISE_TRY(sort_out(layout_, keep, [this](RecordFile record) { return read(record); }));

  // An earlier process may have died between a rename and its sync: what is kept must be durable.
  REPRISE_TRY(layout_.make_folders());
  REPRISE_TRY(highest_left < highest ? reserve(highest) : layout_.sync(layout_.manifest_folder()));
  Collected collected;
  for (auto record = unwanted.rbegin(); record != unwanted.rend(); ++record) {
    REPRISE_TRY(layout_.files().remove(layout_.path_of(*record)));
    if (record->kind != Record::kDraft) collected.checkpoints.push_back(record->id);
  }
  REPRISE_TRY(layout_.files().sync_directory(layout_.manifest_folder()));
  REPRISE_TRY(remove_chunks(layout_, hosts_, needed, compaction, collected));
  return collected;
}

}  // namespace reprise
