#include "checkpoint/store/pack.h"

#include <fmt/core.h>

#include "checkpoint/store/envelope.h"

namespace reprise {
namespace {

constexpr size_t kMostOpenPacks = 64;

// One live chunk keeps its whole pack, so packs are small. They grow in a large save, because each
// holds a descriptor until it is synced.
uint64_t full_pack_bytes(size_t packs) { return 32 * kMiB << packs / 16; }

}  // namespace

std::vector<msg::ChunkRef> chunks_of(const msg::RankImage& image) {
  std::vector<msg::ChunkRef> all;
  const auto gather = [&](const auto& holders) {
    for (const auto& holder : holders)
      all.insert(all.end(), holder.chunks.begin(), holder.chunks.end());
  };
  gather(image.allocations);
  gather(image.files);
  return all;
}

void PackWriter::reuse(const msg::RankImage& base) {
  PackReader reader(layout_);
  for (const msg::ChunkRef& chunk : chunks_of(base)) {
    if (reader.check_present(chunk)) held_.emplace(chunk.hash, chunk);
  }
}

const msg::ChunkRef* PackWriter::find(const msg::ChunkHash& hash) const {
  const auto found = held_.find(hash);
  return found == held_.end() ? nullptr : &found->second;
}

Status PackWriter::begin_pack() {
  if (packs_.empty()) REPRISE_TRY(layout_.make_folders());
  OpenPack pack{.id = REPRISE_TRY(next_.word())};
  pack.file = REPRISE_TRY(layout_.files().create(layout_.pack_path(pack.id)));
  packs_.push_back(std::move(pack));
  ++next_.sequence;
  return {};
}

Result<msg::ChunkRef> PackWriter::add(const msg::ChunkHash& hash, ByteView bytes) {
  REPRISE_CHECK(bytes.size() <= kChunkBytes);
  if (packs_.empty() || packs_.back().size_bytes >= full_pack_bytes(packs_.size())) {
    REPRISE_TRY(begin_pack());
  }
  OpenPack& pack = packs_.back();
  REPRISE_TRY(pack.file->append(bytes));
  const msg::ChunkRef chunk{hash, pack.id, pack.size_bytes, static_cast<uint32_t>(bytes.size())};
  pack.size_bytes += bytes.size();
  pack.index.chunks.push_back(chunk);
  held_.emplace(hash, chunk);
  return chunk;
}

Status PackWriter::finish() {
  if (packs_.empty()) return {};
  for (const OpenPack& pack : packs_) {
    const Bytes index = seal(msg::encode(pack.index));
    const uint64_t index_bytes = index.size();
    REPRISE_TRY(pack.file->append(index));
    REPRISE_TRY(pack.file->append(std::as_bytes(std::span(&index_bytes, 1))));
    REPRISE_TRY(pack.file->sync());
  }
  packs_.clear();
  return layout_.sync(layout_.pack_folder());
}

Error PackReader::damaged(uint64_t pack, std::string_view problem) const {
  return Error{fmt::format("{}: damaged: {}", layout_.pack_path(pack), problem)};
}

Result<const PackReader::OpenPack*> PackReader::open(uint64_t pack) {
  if (const auto found = packs_.find(pack); found != packs_.end()) return &found->second;
  if (packs_.size() == kMostOpenPacks) packs_.clear();
  OpenPack opened{.file = REPRISE_TRY(layout_.files().open(layout_.pack_path(pack)))};
  opened.size_bytes = REPRISE_TRY(opened.file->size_bytes());
  return &packs_.emplace(pack, std::move(opened)).first->second;
}

Status PackReader::check_present(const msg::ChunkRef& chunk) {
  const uint64_t size_bytes = REPRISE_TRY(open(chunk.pack))->size_bytes;
  if (chunk.size_bytes > kChunkBytes || chunk.offset > size_bytes ||
      chunk.size_bytes > size_bytes - chunk.offset) {
    return damaged(chunk.pack, fmt::format("it holds no chunk of {} bytes at offset {}",
                                           chunk.size_bytes, chunk.offset));
  }
  return {};
}

Result<ByteView> PackReader::read(const msg::ChunkRef& chunk) {
  REPRISE_TRY(check_present(chunk));
  buffer_.resize(kChunkBytes);
  const std::span<std::byte> bytes = std::span(buffer_).first(chunk.size_bytes);
  File& file = *REPRISE_TRY(open(chunk.pack))->file;
  REPRISE_TRY(file.read_at(chunk.offset, bytes));
  if (hash_chunk(bytes) != chunk.hash) {
    return damaged(chunk.pack,
                   fmt::format("the chunk at offset {} does not match its hash", chunk.offset));
  }
  return ByteView(bytes);
}

Result<msg::PackIndex> PackReader::read_index(uint64_t pack) {
  const OpenPack& opened = *REPRISE_TRY(open(pack));
  uint64_t index_bytes = 0;
  if (opened.size_bytes < sizeof index_bytes) return damaged(pack, "its index is missing");
  const uint64_t end = opened.size_bytes - sizeof index_bytes;
  REPRISE_TRY(opened.file->read_at(end, std::as_writable_bytes(std::span(&index_bytes, 1))));
  if (index_bytes > end) return damaged(pack, "its index is missing");
  Bytes sealed(index_bytes);
  REPRISE_TRY(opened.file->read_at(end - index_bytes, sealed));
  Result<msg::PackIndex> index = decode_sealed<msg::PackIndex>(sealed);
  if (!index) return index.error().within(layout_.pack_path(pack) + ", index");
  return index;
}

}  // namespace reprise
