#include "common/protocol/machines/save_division.h"

#include <algorithm>
#include <map>
#include <set>

namespace reprise::coordinator {
namespace {

using Key = std::pair<uint64_t, uint64_t>;

Key key_of(const msg::ChunkHash& hash) { return {hash.low, hash.high}; }

std::set<Key> stored_in(const msg::RankImage& image) {
  std::set<Key> keys;
  for (const msg::StoredAllocation& allocation : image.allocations) {
    for (const msg::ChunkRef& chunk : allocation.chunks) {
      if (!chunk.regenerable) keys.insert(key_of(chunk.hash));
    }
  }
  return keys;
}

struct Holders {
  msg::OfferedChunk chunk;
  std::vector<uint32_t> ranks;
  std::optional<uint32_t> has_it_stored;
};

}  // namespace

void divide_save(std::span<const msg::Offer> offers, std::optional<double> bytes_per_operation,
                 bool share, std::span<msg::Save> saves) {
  std::map<Key, Holders> chunks;
  for (uint32_t rank = 0; rank < offers.size(); ++rank) {
    const std::set<Key> stored = stored_in(saves[rank].base);
    double saved_bytes = 0;
    for (const msg::OfferedChunk& chunk : offers[rank].chunks) {
      if (chunk.regenerable && !stored.contains(key_of(chunk.hash)))
        saved_bytes += chunk.size_bytes;
    }
    saves[rank].use_recipe = bytes_per_operation && saved_bytes > 0 &&
                             saved_bytes >= *bytes_per_operation * offers[rank].recipe_operations;
    if (!share || offers.size() == 1) continue;
    for (const msg::OfferedChunk& chunk : offers[rank].chunks) {
      if (chunk.regenerable && saves[rank].use_recipe) continue;
      Holders& holders = chunks.try_emplace(key_of(chunk.hash), chunk).first->second;
      if (holders.ranks.empty() || holders.ranks.back() != rank) holders.ranks.push_back(rank);
      if (stored.contains(key_of(chunk.hash))) holders.has_it_stored = rank;
    }
  }
  // What ranks hold alone comes first, so that the rest can even their loads out.
  std::vector<uint64_t> loads(offers.size());
  for (const bool alone : {true, false}) {
    for (const auto& [key, holders] : chunks) {
      if ((holders.ranks.size() == 1) != alone) continue;
      const uint32_t owner = holders.has_it_stored.value_or(
          *std::ranges::min_element(holders.ranks, {}, [&](uint32_t rank) { return loads[rank]; }));
      if (!holders.has_it_stored) loads[owner] += holders.chunk.size_bytes;
      for (const uint32_t rank : holders.ranks) {
        if (rank != owner) saves[rank].elsewhere.push_back(holders.chunk.hash);
      }
    }
  }
}

Status join_images(std::span<msg::RankImage> images) {
  std::map<Key, msg::ChunkRef> places;
  std::vector<msg::ChunkRef*> left;
  for (msg::RankImage& image : images) {
    for (msg::StoredAllocation& allocation : image.allocations) {
      for (msg::ChunkRef& chunk : allocation.chunks) {
        if (chunk.pack != 0) places.emplace(key_of(chunk.hash), chunk);
        if (chunk.pack == 0 && !chunk.regenerable) left.push_back(&chunk);
      }
    }
  }
  for (msg::ChunkRef* chunk : left) {
    const auto place = places.find(key_of(chunk->hash));
    if (place == places.end()) return Error{"no rank has stored a chunk that several share"};
    *chunk = place->second;
  }
  return {};
}

}  // namespace reprise::coordinator
