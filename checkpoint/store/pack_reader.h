// Reads chunks from packs, checking each against its hash. Errors name the file. Each object is for
// one thread.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "checkpoint/store/layout.h"
#include "checkpoint/store/manifest.h"
#include "common/device/hash.h"

namespace reprise {

using ChunkHashes = std::unordered_set<msg::ChunkHash, ChunkHashHasher>;

[[nodiscard]] inline uint32_t bytes_on_disk(const msg::ChunkRef& chunk) {
  return chunk.packed_bytes != 0 ? chunk.packed_bytes : chunk.size_bytes;
}

// One copy of a pack. It stays readable if that file is replaced or removed.
class PackFile {
 public:
  static Result<PackFile> open(FileSystem& files, const std::string& path);

  [[nodiscard]] const Result<msg::PackIndex>& index() const { return index_; }
  void read_directly() const { file_->read_directly(); }
  // Whether the index is whole, and lists it.
  Status check_present(const msg::ChunkRef& chunk) const;
  // Fills the first size_bytes of `to`, which has room for any chunk. Without an index it tries the
  // chunk's first place.
  Status read(const msg::ChunkRef& chunk, std::byte* to, Bytes& scratch) const;

 private:
  [[nodiscard]] Result<msg::PackIndex> read_index() const;
  [[nodiscard]] Error damaged(std::string_view problem) const;

  std::string path_;
  std::unique_ptr<File> file_;
  uint64_t size_bytes_ = 0;
  Result<msg::PackIndex> index_ = Error{};
  std::unordered_map<msg::ChunkHash, size_t, ChunkHashHasher> listed_;
};

// Takes each chunk from the nearest tier in which it is whole.
class PackReader {
 public:
  // The page cache only costs a `direct` one time: nobody else is about to read the same.
  explicit PackReader(StoreLayout layout, bool direct = false)
      : layout_(std::move(layout)), direct_(direct) {}

  // The view lasts until the next call.
  Result<ByteView> read(const msg::ChunkRef& chunk);
  Status read(const msg::ChunkRef& chunk, std::byte* to);
  // Without reading the chunk.
  Status check_present(const msg::ChunkRef& chunk);
  Status check_present(std::span<const msg::ChunkRef> chunks);
  Result<msg::PackIndex> read_index(uint64_t pack);

 private:
  // Until one copy serves. Otherwise gives the first error.
  template <typename Use>
  Status try_copies(uint64_t pack, Use use);

  StoreLayout layout_;
  bool direct_;
  std::optional<StoreLayout::Copies> copies_;
  std::map<std::string, PackFile> open_;
  Bytes buffer_;
  Bytes scratch_;
};

}  // namespace reprise
