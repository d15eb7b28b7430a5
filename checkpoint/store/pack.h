// Packs: files of chunks, each first written by one rank's save.
//
// A pack is its chunks back to back, a sealed PackIndex, and that index's size in 64 bits. It may
// be copied to another tier, and replaced by one with fewer chunks, so readers go by its index.
// Nothing may name a new chunk before PackWriter::finish has succeeded. Each object is for one
// thread.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "checkpoint/store/pack_reader.h"

namespace reprise {

// A pack is written under its name with this added, unless a save writes it.
inline constexpr std::string_view kDraftSuffix = ".pack.draft";

// The stored chunks of the image's allocations, then those of its files.
[[nodiscard]] std::vector<msg::ChunkRef> chunks_of(const msg::RankImage& image);
// Those of several, in order of their packs. A PackReader keeps few packs open, and in any other
// order would read their indexes again and again.
[[nodiscard]] std::vector<msg::ChunkRef> chunks_by_pack(std::span<const msg::RankImage> images);

// Replaces or makes that copy of a pack, atomically, with these chunks. The name is not synced.
Status rewrite_pack(PackReader& reader, std::span<const msg::ChunkRef> chunks, FileSystem& files,
                    const std::string& path);

class PackWriter {
 public:
  // Into the job directory, or the rank's node-local folder.
  PackWriter(StoreLayout layout, uint64_t cut, uint32_t rank, bool local = false);
  ~PackWriter();

  // Takes the chunks of a committed image as held, but for those whose pack is lost or cut short.
  void reuse(const msg::RankImage& base);
  // Where a chunk is held, or null.
  [[nodiscard]] const msg::ChunkRef* find(const msg::ChunkHash& hash) const;
  // Appends a chunk that is not held, and never syncs. `hash` is hash_chunk(bytes). After a failure
  // the writer must be dropped.
  Result<msg::ChunkRef> add(const msg::ChunkHash& hash, ByteView bytes);
  // Makes all that was added durable.
  Status finish();

  struct OpenPack;

 private:
  Status begin_pack();

  StoreLayout layout_;
  std::string folder_;
  PackId next_;
  std::vector<OpenPack> packs_;
  Bytes scratch_;
  std::unordered_map<msg::ChunkHash, msg::ChunkRef, ChunkHashHasher> held_;
};

}  // namespace reprise
