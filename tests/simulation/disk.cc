#include "tests/simulation/disk.h"

#include <algorithm>

namespace reprise::simulation {

using coordinator::StartPoint;

msg::RankImage Disk::store(Snapshot snapshot, const msg::Save& save) {
  const uint64_t pack = snapshots_.size() + 1;
  msg::RankImage image{.allocations = {{}},
                       .files = {{.chunks = {{.pack = pack}}}},
                       .launches = {.total = snapshot.memory.gate.launches()},
                       .calls = snapshot.memory.gate.calls(),
                       .attached = snapshot.attached};
  for (const uint64_t hash : snapshot.chunks) {
    msg::ChunkRef chunk{.hash = {hash}};
    for (const msg::StoredAllocation& allocation : save.base.allocations) {
      const auto old = std::ranges::find(allocation.chunks, chunk.hash, &msg::ChunkRef::hash);
      if (old != allocation.chunks.end()) chunk = *old;
    }
    if (chunk.pack == 0 && std::ranges::count(save.elsewhere, chunk.hash) == 0) {
      chunk.pack = pack;
      packed_.emplace(pack, hash);
    }
    image.allocations[0].chunks.push_back(chunk);
  }
  snapshots_.push_back(std::move(snapshot));
  return image;
}

const Snapshot* Disk::find(const msg::RankImage& image) const {
  return image.files.empty() ? nullptr : &snapshots_[image.files[0].chunks[0].pack - 1];
}

bool Disk::holds(const msg::ChunkRef& chunk) const {
  return packed_.contains({chunk.pack, chunk.hash.low});
}

bool Disk::holds_failure() const {
  return !manifests.empty() &&
         std::ranges::any_of(manifests.rbegin()->second.images, [&](const msg::RankImage& image) {
           return find(image)->memory.exit_code.has_value();
         });
}

Result<StartPoint> Disk::choose(uint64_t below) const {
  StartPoint point;
  for (const auto& [id, manifest] : manifests) {
    if (id >= below || manifest.is_lost) continue;
    point.checkpoint = id;
    if (manifest.tier == msg::Tier::kJob) point.in_job = point.anchor = id;
  }
  if (manifests.empty()) return point;
  if (point.checkpoint == 0) return Error{"none of the job's checkpoints can be restored"};
  point.images = manifests.at(point.checkpoint).images;
  return point;
}

Result<StartPoint> Disk::prepare(const coordinator::effect::Prepare& request) {
  Result<StartPoint> chosen = Error{};
  if (request.shuns_from != 0) chosen = choose(request.shuns_from);
  if (!chosen) chosen = choose(request.below);
  if (!chosen || request.only_looks) return chosen;

  const uint64_t cut = chosen->checkpoint;
  manifests.erase(manifests.upper_bound(cut), manifests.end());
  if (request.first) {
    journal.clear();
    begin_journal(0);
  }
  require(journal.contains(cut), "files roll back", "the journal does not hold cut {}", cut);
  journal.erase(journal.upper_bound(cut), journal.end());
  for (size_t rank = 0; rank < files.size(); ++rank) files[rank].resize(journal[cut][rank]);
  return chosen;
}

void Disk::begin_journal(uint64_t cut) {
  require(journal.empty() || journal.rbegin()->first < cut, "fresh ids",
          "cut {} is journalled after a cut that is no older", cut);
  for (const std::vector<uint64_t>& file : files) journal[cut].push_back(file.size());
}

void Disk::append(const JobEvent& event) {
  history.epoch = std::max(history.epoch, event.epoch);
  history.launches = event.launches;
  has_completed = event.kind == EventKind::kFinished && event.outcome == Outcome::kCompleted;
}

void Disk::lose_local_tier() {
  for (auto& [id, manifest] : manifests) manifest.is_lost |= manifest.tier != msg::Tier::kJob;
}

void Disk::damage_newest() {
  if (manifests.size() < 2) return;
  const Manifest& oldest = manifests.begin()->second;
  manifests.rbegin()->second.is_damaged |= oldest.tier == msg::Tier::kJob;
}

}  // namespace reprise::simulation
