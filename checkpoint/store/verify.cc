// Store::verify. Each pack is read once, in order, however many checkpoints name its chunks.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "checkpoint/store/pack.h"
#include "checkpoint/store/store.h"

namespace reprise {
namespace {

struct ByOffset {
  static auto key(const msg::ChunkRef& chunk) {
    return std::tie(chunk.offset, chunk.size_bytes, chunk.hash.low, chunk.hash.high);
  }
  bool operator()(const msg::ChunkRef& a, const msg::ChunkRef& b) const { return key(a) < key(b); }
};

// The chunks of one pack, and the checkpoints that name each.
using PackUsers = std::map<msg::ChunkRef, std::set<uint64_t>, ByOffset>;

void verify_pack(const StoreLayout& layout, uint64_t pack, PackUsers& users, Verified& verified) {
  PackReader reader(layout);
  std::optional<std::string> problem;
  std::set<uint64_t> lost;
  const Result<msg::PackIndex> index = reader.read_index(pack);
  if (index) {
    for (const msg::ChunkRef& chunk : index->chunks) users.try_emplace(chunk);
  }
  for (const auto& [chunk, checkpoints] : users) {
    ++verified.chunks;
    verified.bytes += chunk.size_bytes;
    const Result<ByteView> bytes = reader.read(chunk);
    if (bytes) continue;
    if (!problem) problem = bytes.error().text();
    lost.insert(checkpoints.begin(), checkpoints.end());
  }
  if (!problem && !index) problem = index.error().text();
  if (problem)
    verified.damage.push_back({layout.pack_path(pack), *problem, {lost.begin(), lost.end()}});
}

// Drops what only looked like damage because a running job collected it meanwhile.
void forget_collected(const std::vector<uint64_t>& listed, Verified& verified) {
  const auto gone = [&](uint64_t id) {
    return !std::binary_search(listed.begin(), listed.end(), id);
  };
  std::erase_if(verified.checkpoints, gone);
  std::erase_if(verified.damage, [&](const Damage& damage) {
    const std::vector<uint64_t>& ids = damage.checkpoints;
    return !ids.empty() && std::all_of(ids.begin(), ids.end(), gone);
  });
}

}  // namespace

Result<Verified> Store::verify() const {
  Verified verified{.checkpoints = REPRISE_TRY(list())};
  std::map<uint64_t, PackUsers> packs;
  for (const uint64_t id : verified.checkpoints) {
    const Result<msg::Manifest> manifest = read(id);
    if (!manifest) {
      verified.damage.push_back(
          {layout_.path_of({id, Record::kPublished}), manifest.error().text(), {id}});
      continue;
    }
    for (const msg::RankImage& image : manifest->ranks) {
      for (const msg::ChunkRef& chunk : chunks_of(image)) packs[chunk.pack][chunk].insert(id);
    }
  }
  for (auto& [pack, users] : packs) verify_pack(layout_, pack, users, verified);
  forget_collected(REPRISE_TRY(list()), verified);
  return verified;
}

}  // namespace reprise
