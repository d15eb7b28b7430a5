// Store::collect. Manifests go first, and durably, so that no crash leaves one without its packs.

#include <algorithm>
#include <set>

#include "checkpoint/store/envelope.h"
#include "checkpoint/store/pack.h"
#include "checkpoint/store/store.h"

namespace reprise {
namespace {

// The packs that the remaining manifests may name.
class Needed {
 public:
  void add(uint64_t id, const Result<msg::Manifest>& manifest) {
    if (!manifest) {
      all_up_to_cut_ = std::max(all_up_to_cut_, id);
      return;
    }
    for (const msg::RankImage& image : manifest->ranks) {
      for (const msg::ChunkRef& chunk : chunks_of(image)) packs_.insert(chunk.pack);
    }
  }

  [[nodiscard]] bool has(uint64_t pack) const {
    return packs_.contains(pack) || PackId::of(pack).cut <= all_up_to_cut_;
  }

 private:
  std::set<uint64_t> packs_;
  uint64_t all_up_to_cut_ = 0;
};

bool has_newer_format(const StoreLayout& layout, RecordFile record) {
  const Result<Bytes> sealed = layout.read(record);
  if (!sealed) return false;
  const Result<Unsealed> unsealed = unseal(*sealed);
  return unsealed && unsealed->format > kStoreFormat;
}

Status remove_packs(const StoreLayout& layout, const Needed& needed, Collected& collected) {
  for (const uint64_t pack : REPRISE_TRY(layout.packs())) {
    if (needed.has(pack)) continue;
    const std::string path = layout.pack_path(pack);
    if (const auto file = layout.files().open(path)) {
      collected.pack_bytes += REPRISE_TRY((*file)->size_bytes());
    }
    REPRISE_TRY(layout.files().remove(path));
    ++collected.packs;
  }
  return {};
}

}  // namespace

Result<Collected> Store::collect(size_t keep) const {
  if (keep == 0) return Error{"cannot collect every checkpoint", "keep at least one"};
  const uint64_t highest = REPRISE_TRY(highest_id());
  if (highest == 0) return Collected{};

  const std::vector<RecordFile> records = REPRISE_TRY(layout_.records());
  std::vector<RecordFile> unwanted;
  Needed needed;
  uint64_t highest_left = 0;
  for (auto record = records.rbegin(); record != records.rend(); ++record) {
    if (record->kind == Record::kReserved) {
      highest_left = std::max(highest_left, record->id);
    } else if (record->kind != Record::kDraft && (keep > 0 || has_newer_format(layout_, *record))) {
      const Result<msg::Manifest> manifest = read(*record);
      needed.add(record->id, manifest);
      if (manifest && record->kind == Record::kPublished && keep > 0) --keep;
      highest_left = std::max(highest_left, record->id);
    } else {
      unwanted.push_back(*record);
    }
  }

  // An earlier process may have died between a rename and its sync: what is kept must be durable.
  REPRISE_TRY(layout_.make_folders());
  REPRISE_TRY(highest_left < highest ? reserve(highest) : layout_.sync(layout_.manifest_folder()));
  Collected collected;
  for (auto record = unwanted.rbegin(); record != unwanted.rend(); ++record) {
    REPRISE_TRY(layout_.files().remove(layout_.path_of(*record)));
    if (record->kind != Record::kDraft) collected.checkpoints.push_back(record->id);
  }
  REPRISE_TRY(layout_.files().sync_directory(layout_.manifest_folder()));
  REPRISE_TRY(remove_packs(layout_, needed, collected));
  return collected;
}

}  // namespace reprise
