#include "checkpoint/store/pack_reader.h"

#include <fmt/core.h>

#include "checkpoint/store/compression.h"
#include "checkpoint/store/envelope.h"

namespace reprise {
namespace {

constexpr size_t kMostOpenPacks = 64;
// A damaged size must not take all memory. An index of this size lists a million chunks.
constexpr uint64_t kMostIndexBytes = 64 * kMiB;

}  // namespace

Result<PackFile> PackFile::open(FileSystem& files, const std::string& path) {
  PackFile pack;
  pack.path_ = path;
  pack.file_ = REPRISE_TRY(files.open(path));
  pack.size_bytes_ = REPRISE_TRY(pack.file_->size_bytes());
  pack.index_ = pack.read_index();
  for (size_t i = 0; pack.index_ && i < pack.index_->chunks.size(); ++i)
    pack.listed_.emplace(pack.index_->chunks[i].hash, i);
  return pack;
}

Error PackFile::damaged(std::string_view problem) const {
  return Error{fmt::format("{}: damaged: {}", path_, problem)};
}

Result<msg::PackIndex> PackFile::read_index() const {
  uint64_t index_bytes = 0;
  if (size_bytes_ < sizeof index_bytes) return damaged("its index is missing");
  const uint64_t end = size_bytes_ - sizeof index_bytes;
  REPRISE_TRY(file_->read_at(end, std::as_writable_bytes(std::span(&index_bytes, 1))));
  if (index_bytes > std::min(end, kMostIndexBytes)) return damaged("its index is missing");
  Bytes sealed(index_bytes);
  REPRISE_TRY(file_->read_at(end - index_bytes, sealed));
  Result<msg::PackIndex> index = decode_sealed<msg::PackIndex>(sealed);
  if (!index) return index.error().within(path_ + ", index");
  return index;
}

Status PackFile::check_present(const msg::ChunkRef& chunk) const {
  if (!index_) return index_.error();
  if (!listed_.contains(chunk.hash)) return damaged("it lacks a chunk");
  return {};
}

Status PackFile::read(const msg::ChunkRef& chunk, std::byte* to, Bytes& scratch) const {
  if (index_) REPRISE_TRY(check_present(chunk));
  const msg::ChunkRef& place = index_ ? index_->chunks[listed_.at(chunk.hash)] : chunk;
  if (chunk.size_bytes > kChunkBytes || place.size_bytes != chunk.size_bytes ||
      place.packed_bytes > kChunkBytes || place.offset > size_bytes_ ||
      bytes_on_disk(place) > size_bytes_ - place.offset) {
    return damaged(
        fmt::format("it holds no chunk of {} bytes at offset {}", chunk.size_bytes, place.offset));
  }
  const std::span<std::byte> bytes(to, chunk.size_bytes);
  scratch.resize(place.packed_bytes);
  REPRISE_TRY(file_->read_at(place.offset, scratch.empty() ? bytes : scratch));
  if ((!scratch.empty() && !decompress(scratch, bytes)) || hash_chunk(bytes) != chunk.hash)
    return damaged(fmt::format("the chunk at offset {} does not match its hash", place.offset));
  return {};
}

template <typename Use>
Status PackReader::try_copies(uint64_t pack, Use use) {
  if (!copies_) copies_ = REPRISE_TRY(layout_.packs());
  std::vector<std::string>& paths = (*copies_)[pack];
  if (paths.empty()) paths.push_back(layout_.pack_path(pack));
  const auto with = [&](const std::string& path) -> Status {
    if (!open_.contains(path)) {
      if (open_.size() == kMostOpenPacks) open_.clear();
      open_.emplace(path, REPRISE_TRY(PackFile::open(layout_.files(), path)));
      if (direct_) open_.at(path).read_directly();
    }
    return use(open_.at(path));
  };
  Status first = with(paths.front());
  for (size_t i = 1; !first && i < paths.size(); ++i) {
    if (with(paths[i])) return {};
  }
  return first;
}

Status PackReader::read(const msg::ChunkRef& chunk, std::byte* to) {
  return try_copies(chunk.pack,
                    [&](const PackFile& pack) { return pack.read(chunk, to, scratch_); });
}

Result<ByteView> PackReader::read(const msg::ChunkRef& chunk) {
  buffer_.resize(kChunkBytes);
  REPRISE_TRY(read(chunk, buffer_.data()));
  return ByteView(buffer_).first(chunk.size_bytes);
}

Status PackReader::check_present(const msg::ChunkRef& chunk) {
  return try_copies(chunk.pack, [&](const PackFile& pack) { return pack.check_present(chunk); });
}

Status PackReader::check_present(std::span<const msg::ChunkRef> chunks) {
  for (const msg::ChunkRef& chunk : chunks) REPRISE_TRY(check_present(chunk));
  return {};
}

Result<msg::PackIndex> PackReader::read_index(uint64_t pack) {
  msg::PackIndex index;
  REPRISE_TRY(try_copies(pack, [&](const PackFile& copy) -> Status {
    if (!copy.index()) return copy.index().error();
    index = *copy.index();
    return {};
  }));
  return index;
}

}  // namespace reprise
