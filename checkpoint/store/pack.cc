#include "checkpoint/store/pack.h"

#include <algorithm>

#include "checkpoint/store/compression.h"
#include "checkpoint/store/envelope.h"

namespace reprise {
namespace {

// Compaction copies a pack's live chunks, so packs are small. They grow in a large save, because
// each holds a descriptor until it is synced.
uint64_t full_pack_bytes(size_t packs) { return 32 * kMiB << packs / 16; }

}  // namespace

struct PackWriter::OpenPack {
  Result<msg::ChunkRef> add(const msg::ChunkHash& hash, ByteView bytes, Bytes& scratch) {
    const ByteView block = compress_if_it_pays(bytes, scratch);
    REPRISE_TRY(file->append(block.empty() ? bytes : block));
    const msg::ChunkRef chunk{hash, id, size_bytes, static_cast<uint32_t>(bytes.size()),
                              static_cast<uint32_t>(block.size())};
    size_bytes += bytes_on_disk(chunk);
    index.chunks.push_back(chunk);
    return chunk;
  }

  [[nodiscard]] Status end() const {
    const Bytes sealed = seal(msg::encode(index));
    const uint64_t index_bytes = sealed.size();
    REPRISE_TRY(file->append(sealed));
    REPRISE_TRY(file->append(std::as_bytes(std::span(&index_bytes, 1))));
    return file->flush();
  }

  uint64_t id = 0;
  std::unique_ptr<File> file;
  uint64_t size_bytes = 0;
  msg::PackIndex index;
};

std::vector<msg::ChunkRef> chunks_of(const msg::RankImage& image) {
  std::vector<msg::ChunkRef> all;
  const auto gather = [&](const auto& holders) {
    for (const auto& holder : holders)
      all.insert(all.end(), holder.chunks.begin(), holder.chunks.end());
  };
  gather(image.allocations);
  std::erase_if(all, [](const msg::ChunkRef& chunk) { return chunk.regenerable; });
  gather(image.files);
  return all;
}

std::vector<msg::ChunkRef> chunks_by_pack(std::span<const msg::RankImage> images) {
  std::vector<msg::ChunkRef> all;
  for (const msg::RankImage& image : images)
    std::ranges::copy(chunks_of(image), std::back_inserter(all));
  std::ranges::stable_sort(all, {}, &msg::ChunkRef::pack);
  return all;
}

Status rewrite_pack(PackReader& reader, std::span<const msg::ChunkRef> chunks, FileSystem& files,
                    const std::string& path) {
  const std::string draft = path.substr(0, path.rfind('.')).append(kDraftSuffix);
  const auto write = [&]() -> Status {
    REPRISE_TRY(files.remove(draft));
    PackWriter::OpenPack pack{.file = REPRISE_TRY(files.create(draft))};
    Bytes scratch;
    for (const msg::ChunkRef& chunk : chunks) {
      pack.id = chunk.pack;
      const ByteView bytes = REPRISE_TRY(reader.read(chunk));
      REPRISE_TRY(pack.add(chunk.hash, bytes, scratch));
    }
    REPRISE_TRY(pack.end());
    REPRISE_TRY(pack.file->sync());
    return files.rename(draft, path);
  };
  Status written = write();
  if (!written) (void)files.remove(draft);
  return written;
}

PackWriter::PackWriter(StoreLayout layout, uint64_t cut, uint32_t rank, bool local)
    : layout_(std::move(layout)),
      folder_(local ? layout_.node_folder(rank) : layout_.pack_folder()),
      next_{.cut = cut, .rank = rank} {}

PackWriter::~PackWriter() = default;

void PackWriter::reuse(const msg::RankImage& base) {
  PackReader reader(layout_);
  for (const msg::ChunkRef& chunk : chunks_by_pack({&base, 1})) {
    if (reader.check_present(chunk)) held_.emplace(chunk.hash, chunk);
  }
}

const msg::ChunkRef* PackWriter::find(const msg::ChunkHash& hash) const {
  const auto found = held_.find(hash);
  return found == held_.end() ? nullptr : &found->second;
}

Status PackWriter::begin_pack() {
  if (packs_.empty()) {
    REPRISE_TRY(layout_.make_folders());
    REPRISE_TRY(layout_.files().make_directory(folder_));
  } else {
    REPRISE_TRY(packs_.back().end());
  }
  OpenPack pack{.id = REPRISE_TRY(next_.word())};
  pack.file = REPRISE_TRY(layout_.files().create(StoreLayout::pack_path(pack.id, folder_)));
  packs_.push_back(std::move(pack));
  ++next_.sequence;
  return {};
}

Result<msg::ChunkRef> PackWriter::add(const msg::ChunkHash& hash, ByteView bytes) {
  REPRISE_CHECK(bytes.size() <= kChunkBytes);
  if (packs_.empty() || packs_.back().size_bytes >= full_pack_bytes(packs_.size())) {
    REPRISE_TRY(begin_pack());
  }
  const msg::ChunkRef chunk = REPRISE_TRY(packs_.back().add(hash, bytes, scratch_));
  held_.emplace(hash, chunk);
  return chunk;
}

Status PackWriter::finish() {
  if (packs_.empty()) return {};
  REPRISE_TRY(packs_.back().end());
  for (const OpenPack& pack : packs_) REPRISE_TRY(pack.file->sync());
  packs_.clear();
  return layout_.sync(folder_);
}

}  // namespace reprise
