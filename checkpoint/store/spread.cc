// Store::spread. A pack is copied with all its chunks, since other checkpoints may name the rest.

#include <algorithm>
#include <set>

#include "checkpoint/store/host_files.h"
#include "checkpoint/store/pack.h"
#include "checkpoint/store/store.h"

namespace reprise {
namespace {

// Where the pack needs one more copy. Empty if it needs none.
std::string folder_for(const StoreLayout& layout, const msg::Manifest& manifest, uint64_t pack,
                       const std::vector<std::string>& copies) {
  const auto is_in = [&](const std::string& folder) {
    return std::ranges::find(copies, StoreLayout::pack_path(pack, folder)) != copies.end();
  };
  if (is_in(layout.pack_folder())) return {};
  if (manifest.tier == msg::Tier::kJob || manifest.ranks.size() < 2) return layout.pack_folder();
  const uint64_t rank = PackId::of(pack).rank;
  for (const uint64_t node : {(rank + 1) % manifest.ranks.size(), rank}) {
    if (!is_in(layout.node_folder(node))) return layout.node_folder(node);
  }
  return {};
}

// No pack passes through here: the host that has one writes it to the job directory, and a partner
// fetches its own copy.
Status spread_over(HostFiles& hosts, const StoreLayout& layout, msg::Tier tier,
                   const std::set<uint64_t>& packs) {
  StoreLayout::Copies copies = REPRISE_TRY(layout.packs());
  std::map<size_t, msg::CopyPacks> errands;
  for (const uint64_t pack : packs) {
    std::map<size_t, std::string> holders;  // And their folders.
    bool in_job = false;
    for (const std::string& path : copies[pack]) {
      const std::optional<HostFiles::Place> place = hosts.place_of(path);
      if (place) holders[place->host] = place->path.substr(0, place->path.find('/'));
      in_job |= !place;
    }
    if (in_job || (tier == msg::Tier::kPartner && holders.size() > 1)) continue;
    if (holders.empty()) return Error{"no host that answers has " + layout.pack_path(pack)};
    const auto& [holder, folder] = *holders.begin();
    if (tier == msg::Tier::kJob || hosts.count() == 1) {
      errands[holder].copies.push_back({pack});
    } else {
      errands[(holder + 1) % hosts.count()].copies.push_back({pack, folder});
    }
  }
  REPRISE_TRY(hosts.copy(errands));
  return layout.sync(layout.pack_folder());
}

}  // namespace

Status Store::spread(const msg::Manifest& manifest) const {
  if (manifest.tier == msg::Tier::kLocal) return {};
  if (hosts_ == nullptr && layout_.pack_folders().size() == 1) return {};
  std::set<uint64_t> packs;
  for (const msg::ChunkRef& chunk : chunks_by_pack(manifest.ranks)) packs.insert(chunk.pack);
  if (hosts_ != nullptr) return spread_over(*hosts_, layout_, manifest.tier, packs);
  StoreLayout::Copies copies = REPRISE_TRY(layout_.packs());
  PackReader reader(layout_);
  // Also those in which an earlier process may have died between a rename and its sync.
  std::set<std::string> folders;
  for (const uint64_t pack : packs) {
    for (const std::string& path : copies[pack]) folders.insert(path.substr(0, path.rfind('/')));
    const std::string folder = folder_for(layout_, manifest, pack, copies[pack]);
    if (folder.empty()) continue;
    if (folders.insert(folder).second) REPRISE_TRY(layout_.files().make_directory(folder));
    const msg::PackIndex index = REPRISE_TRY(reader.read_index(pack));
    REPRISE_TRY(
        rewrite_pack(reader, index.chunks, layout_.files(), StoreLayout::pack_path(pack, folder)));
  }
  for (const std::string& folder : folders) REPRISE_TRY(layout_.sync(folder));
  return {};
}

}  // namespace reprise
