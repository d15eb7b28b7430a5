#include "agent/memory/restore.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <unordered_map>

#include "agent/memory/staging_arena.h"
#include "checkpoint/store/pack.h"
#include "common/base/files.h"

namespace reprise {
namespace {

// Enough to keep a disk busy while others hash and upload.
constexpr size_t kLoaders = 4;
// Each loader takes this many neighbours at a time, so that reading ahead works.
constexpr size_t kRunChunks = 32;
constexpr std::chrono::seconds kWatchPeriod{1};

// Where each device chunk is stored, by its address.
using Sources = std::unordered_map<DeviceAddress, msg::ChunkRef>;

Result<Sources> sources_of(const msg::RankImage& image) {
  Sources sources;
  for (const auto& [allocation, chunks] : image.allocations) {
    uint64_t done = 0;
    bool regular = true;
    for (const msg::ChunkRef& chunk : chunks) {
      regular &= chunk.size_bytes > 0 &&
                 chunk.size_bytes == std::min<uint64_t>(kChunkBytes, allocation.size_bytes - done);
      sources.emplace(DeviceAddress{allocation.address + done}, chunk);
      done += chunk.size_bytes;
    }
    if (!regular || done != allocation.size_bytes) {
      return Error{fmt::format("the checkpoint's chunks do not cover the allocation at {:#x}",
                               allocation.address)};
    }
  }
  return sources;
}

// Loads device chunks in the order of their packs, on several threads.
class Loader {
 public:
  Loader(StoreLayout layout, DeviceMemory& memory, const Sources& sources,
         std::vector<DeviceChunk> chunks)
      : layout_(std::move(layout)), memory_(memory), sources_(sources), chunks_(std::move(chunks)) {
    std::ranges::sort(chunks_, {}, [&](const DeviceChunk& chunk) {
      const msg::ChunkRef& source = sources_.at(chunk.address);
      return std::pair(source.pack, source.offset);
    });
  }

  Status run(TransferWatcher watcher) {
    if (chunks_.empty()) return {};
    uint64_t total_bytes = 0;
    for (const DeviceChunk& chunk : chunks_) total_bytes += chunk.size_bytes;
    std::vector<std::byte*> spaces;
    while (spaces.size() < kLoaders && spaces.size() * kRunChunks < chunks_.size())
      spaces.push_back(REPRISE_TRY(memory_.staging().take(kChunkBytes)));
    const bool shared = is_shared();
    std::vector<std::future<Status>> threads;
    for (std::byte* space : spaces) {
      if (space != nullptr)
        threads.push_back(std::async(std::launch::async, &Loader::load, this, space, shared));
    }
    REPRISE_CHECK(!threads.empty());
    Status status;
    for (std::future<Status>& thread : threads) {
      while (thread.wait_for(kWatchPeriod) != std::future_status::ready)
        watcher({done_bytes_, total_bytes});
      if (status) status = thread.get();
    }
    memory_.staging().give_back_all();
    return status;
  }

 private:
  // Whether other ranks are likely to be loading the same chunks.
  [[nodiscard]] bool is_shared() const {
    const auto rank_of = [&](const DeviceChunk& it) {
      return PackId::of(sources_.at(it.address).pack).rank;
    };
    return std::ranges::any_of(
        chunks_, [&](const DeviceChunk& it) { return rank_of(it) != rank_of(chunks_.front()); });
  }

  Status load(std::byte* space, bool shared) {
    PackReader packs(layout_, !shared);
    for (size_t first = 0; (first = next_.fetch_add(kRunChunks)) < chunks_.size();) {
      for (size_t i = first; i < std::min(first + kRunChunks, chunks_.size()); ++i) {
        Status status = packs.read(sources_.at(chunks_[i].address), space);
        if (status) status = memory_.copy_in(chunks_[i], space);
        if (!status) {
          next_ = chunks_.size();
          return status;
        }
        done_bytes_ += chunks_[i].size_bytes;
      }
    }
    return {};
  }

  StoreLayout layout_;
  DeviceMemory& memory_;
  const Sources& sources_;
  std::vector<DeviceChunk> chunks_;
  std::atomic<size_t> next_ = 0;
  std::atomic<uint64_t> done_bytes_ = 0;
};

std::vector<msg::Allocation> allocations_of(const msg::RankImage& image) {
  std::vector<msg::Allocation> all;
  all.reserve(image.allocations.size());
  for (const msg::StoredAllocation& stored : image.allocations) all.push_back(stored.allocation);
  return all;
}

Result<std::vector<DeviceChunk>> wrong_chunks(DeviceMemory& memory, const Sources& sources,
                                              std::span<const msg::Allocation> allocations) {
  std::vector<DeviceChunk> chunks = REPRISE_TRY(memory.hash(allocations)).chunks;
  std::erase_if(chunks,
                [&](const DeviceChunk& it) { return it.hash == sources.at(it.address).hash; });
  return chunks;
}

Status check(DeviceMemory& memory, const Sources& sources,
             std::span<const msg::Allocation> allocations) {
  const std::vector<DeviceChunk> wrong = REPRISE_TRY(wrong_chunks(memory, sources, allocations));
  if (wrong.empty()) return {};
  return Error{fmt::format("device memory at {:#x} does not match its hash after the restore",
                           raw(wrong.front().address)),
               "check the device's health"};
}

Status restore_device(const StoreLayout& layout, const msg::RankImage& image, DeviceMemory& memory,
                      TransferWatcher watcher) {
  const Sources sources = REPRISE_TRY(sources_of(image));
  const std::vector<uint64_t> kept_slabs = REPRISE_TRY(memory.match(image.slabs));
  const std::vector<msg::Allocation> all = allocations_of(image);
  REPRISE_TRY(memory.cut_into_chunks(all));
  std::vector<msg::Allocation> kept;
  std::vector<msg::Allocation> fresh;
  for (const msg::Allocation& allocation : all)
    (std::ranges::binary_search(kept_slabs, allocation.slab) ? kept : fresh).push_back(allocation);
  // CUDA does not promise that new memory is zero, but programs come to rely on it. They must not
  // be given what was written in the work that is being undone.
  REPRISE_TRY(memory.zero_around(kept_slabs, kept));
  std::vector<DeviceChunk> to_load = REPRISE_TRY(wrong_chunks(memory, sources, kept));
  const ChunkTable empty = REPRISE_TRY(memory.cut_into_chunks(fresh));
  to_load.insert(to_load.end(), empty.chunks.begin(), empty.chunks.end());
  if (to_load.empty()) return {};

  std::erase_if(to_load, [&](const DeviceChunk& it) { return sources.at(it.address).regenerable; });
  REPRISE_TRY(Loader(layout, memory, sources, std::move(to_load)).run(watcher));
  return image.recipe_operations != 0 ? Status() : check(memory, sources, all);
}

bool is_plain_name(const std::string& name) {
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

Status restore_file(PackReader& packs, const msg::StoredFile& file, const std::string& path) {
  // Made anew, so that nothing is written through a link.
  unlink(path.c_str());
  const Fd fd = REPRISE_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  for (const msg::ChunkRef& chunk : file.chunks) {
    const ByteView bytes = REPRISE_TRY(packs.read(chunk));
    if (const Status written = write_all(fd.get(), bytes); !written) {
      return written.error().within(path);
    }
  }
  return {};
}

Status restore_files(PackReader& packs, const msg::RankImage& image, const std::string& folder) {
  REPRISE_TRY(make_directories(folder));
  for (const msg::StoredFile& file : image.files) {
    Status status = restore_file(packs, file, folder + "/" + file.name);
    if (status) continue;
    // They must not be taken for part of the image that is restored instead.
    for (const msg::StoredFile& any : image.files) unlink((folder + "/" + any.name).c_str());
    return status;
  }
  return {};
}

}  // namespace

Status restore(const std::string& store, const msg::RankImage& image, DeviceMemory& memory,
               const std::string& folder, TransferWatcher watcher, FileSystem& files) {
  for (const msg::StoredFile& file : image.files) {
    if (!is_plain_name(file.name)) {
      return Error{"the checkpoint holds \"" + file.name + "\", which is not a plain file name"};
    }
  }
  REPRISE_TRY(restore_device({files, store}, image, memory, watcher));
  PackReader packs({files, store});
  return restore_files(packs, image, folder);
}

Status restore_after_recipe(const std::string& store, const msg::RankImage& image,
                            DeviceMemory& memory, FileSystem& files) {
  const Sources sources = REPRISE_TRY(sources_of(image));
  const std::vector<msg::Allocation> all = allocations_of(image);
  std::vector<DeviceChunk> wrong = REPRISE_TRY(wrong_chunks(memory, sources, all));
  if (wrong.empty()) return {};
  for (const DeviceChunk& chunk : wrong) {
    if (!sources.at(chunk.address).regenerable) continue;
    return Error{fmt::format("the recipe gave other bytes at {:#x} than the job had there",
                             raw(chunk.address)),
                 "a kernel may have a data race: use --recipes never"};
  }
  REPRISE_TRY(Loader({files, store}, memory, sources, std::move(wrong)).run([](msg::Transfer) {}));
  return check(memory, sources, all);
}

}  // namespace reprise
