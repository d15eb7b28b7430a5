// Store::verify. Each copy of a pack is read once, in order, however many checkpoints name its
// chunks.

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "checkpoint/store/pack.h"
#include "checkpoint/store/store.h"
#include "common/base/progress.h"

namespace reprise {
namespace {

struct Wanted {
  msg::ChunkRef chunk;
  std::set<uint64_t> checkpoints;  // That name it.
  bool whole = false;              // In some copy.
};

struct Pack {
  std::unordered_map<msg::ChunkHash, Wanted, ChunkHashHasher> chunks;
  bool belongs_in_job = false;
};

// False if the manifest gives some chunk another size than an earlier one did.
bool add_wanted(const msg::Manifest& manifest, std::map<uint64_t, Pack>& packs,
                uint64_t& total_bytes) {
  bool agrees = true;
  for (const msg::ChunkRef& chunk : chunks_by_pack(manifest.ranks)) {
    Pack& pack = packs[chunk.pack];
    pack.belongs_in_job |= manifest.tier == msg::Tier::kJob;
    const auto [wanted, is_new] = pack.chunks.try_emplace(chunk.hash, chunk);
    wanted->second.checkpoints.insert(manifest.checkpoint);
    if (is_new) total_bytes += chunk.size_bytes;
    agrees &= wanted->second.chunk.size_bytes == chunk.size_bytes;
  }
  return agrees;
}

class Verifier {
 public:
  Verifier(FileSystem& files, Verified& verified, uint64_t total_bytes)
      : files_(files), verified_(verified), total_bytes_(total_bytes) {}

  void verify(Pack& pack, const std::vector<std::string>& copies) {
    std::vector<Damage> found;
    for (const std::string& path : copies) {
      if (const Status whole = verify_copy(pack, path); !whole)
        found.push_back({path, whole.error().text()});
    }
    std::set<uint64_t> lost;
    for (const auto& [hash, wanted] : pack.chunks) {
      ++verified_.chunks;
      verified_.bytes += wanted.chunk.size_bytes;
      if (!wanted.whole) lost.insert(wanted.checkpoints.begin(), wanted.checkpoints.end());
    }
    for (Damage& damage : found) {
      damage.checkpoints.assign(lost.begin(), lost.end());
      verified_.damage.push_back(std::move(damage));
    }
    progress_.show("verifying", std::min(verified_.bytes, total_bytes_), total_bytes_);
  }

 private:
  // Gives the first problem.
  Status verify_copy(Pack& pack, const std::string& path) {
    const PackFile file = REPRISE_TRY(PackFile::open(files_, path));
    const Result<msg::PackIndex>& index = file.index();
    for (size_t i = 0; index && i < index->chunks.size(); ++i)
      pack.chunks.try_emplace(index->chunks[i].hash, index->chunks[i]);
    std::vector<Wanted*> order;
    for (auto& [hash, wanted] : pack.chunks) {
      // Another copy may be less compacted.
      if (!wanted.checkpoints.empty() || file.check_present(wanted.chunk)) order.push_back(&wanted);
    }
    std::ranges::sort(order, {}, [](const Wanted* it) { return it->chunk.offset; });
    Status first;
    for (Wanted* wanted : order) {
      Status read = file.read(wanted->chunk, buffer_.data(), scratch_);
      wanted->whole |= static_cast<bool>(read);
      if (first) first = std::move(read);
    }
    return first && !index ? index.error() : first;
  }

  FileSystem& files_;
  Verified& verified_;
  uint64_t total_bytes_;
  ProgressLine progress_;
  Bytes buffer_ = Bytes(kChunkBytes);
  Bytes scratch_;
};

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
  std::map<uint64_t, Pack> packs;
  uint64_t total_bytes = 0;
  for (const uint64_t id : verified.checkpoints) {
    const Result<msg::Manifest> manifest = read(id);
    if (!manifest) {
      verified.damage.push_back(
          {layout_.path_of({id, Record::kPublished}), manifest.error().text(), {id}});
      continue;
    }
    if (manifest->spans_hosts && manifest->tier != msg::Tier::kJob) {
      verified.elsewhere.push_back(id);
      continue;
    }
    if (!add_wanted(*manifest, packs, total_bytes)) {
      verified.damage.push_back(
          {layout_.path_of({id, Record::kPublished}), "it gives a chunk another size", {id}});
    }
  }

  StoreLayout::Copies copies = REPRISE_TRY(layout_.packs());
  Verifier verifier(layout_.files(), verified, total_bytes);
  for (auto& [id, pack] : packs) {
    // Nodes come and go, so a missing copy is damage only in the job directory, or if it is the
    // last.
    std::vector<std::string>& paths = copies[id];
    if (pack.belongs_in_job && (paths.empty() || paths.back() != layout_.pack_path(id)))
      paths.push_back(layout_.pack_path(id));
    if (paths.empty())
      paths.push_back(StoreLayout::pack_path(id, layout_.node_folder(PackId::of(id).rank)));
    verifier.verify(pack, paths);
  }
  forget_collected(REPRISE_TRY(list()), verified);
  return verified;
}

}  // namespace reprise
