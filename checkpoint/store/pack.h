// Packs: files of chunks, written once by one rank's save and never changed.
//
// A pack is its chunks back to back, a sealed PackIndex, and that index's size in 64 bits. Nothing
// may name a new chunk before PackWriter::finish has succeeded. Each object is for one thread.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "checkpoint/store/layout.h"
#include "checkpoint/store/manifest.h"
#include "common/device/hash.h"

namespace reprise {

// The chunks of the image's allocations, then those of its files.
[[nodiscard]] std::vector<msg::ChunkRef> chunks_of(const msg::RankImage& image);

class PackWriter {
 public:
  PackWriter(StoreLayout layout, uint64_t cut, uint32_t rank)
      : layout_(std::move(layout)), next_{.cut = cut, .rank = rank} {}

  // Takes the chunks of a committed image as held, but for those whose pack is lost or cut short.
  void reuse(const msg::RankImage& base);
  // Where a chunk is held, or null.
  [[nodiscard]] const msg::ChunkRef* find(const msg::ChunkHash& hash) const;
  // Appends a chunk that is not held, and never syncs. `hash` is hash_chunk(bytes). After a failure
  // the writer must be dropped.
  Result<msg::ChunkRef> add(const msg::ChunkHash& hash, ByteView bytes);
  // Makes all that was added durable.
  Status finish();

 private:
  struct OpenPack {
    uint64_t id = 0;
    std::unique_ptr<File> file;
    uint64_t size_bytes = 0;
    msg::PackIndex index;
  };

  Status begin_pack();

  StoreLayout layout_;
  PackId next_;
  std::vector<OpenPack> packs_;
  std::unordered_map<msg::ChunkHash, msg::ChunkRef, ChunkHashHasher> held_;
};

// Errors name the pack.
class PackReader {
 public:
  explicit PackReader(StoreLayout layout) : layout_(std::move(layout)) {}

  // The chunk, checked against its hash. The view lasts until the next call.
  Result<ByteView> read(const msg::ChunkRef& chunk);
  // Whether the pack exists and is long enough to hold the chunk.
  Status check_present(const msg::ChunkRef& chunk);
  Result<msg::PackIndex> read_index(uint64_t pack);

 private:
  struct OpenPack {
    std::unique_ptr<File> file;
    uint64_t size_bytes = 0;
  };

  Result<const OpenPack*> open(uint64_t pack);
  [[nodiscard]] Error damaged(uint64_t pack, std::string_view problem) const;

  StoreLayout layout_;
  std::map<uint64_t, OpenPack> packs_;
  Bytes buffer_;
};

}  // namespace reprise
