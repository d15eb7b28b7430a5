#include "agent/memory/restore.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <unordered_map>

#include "checkpoint/store/pack.h"
#include "common/base/files.h"

namespace reprise {
namespace {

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

Status restore_device(PackReader& packs, const msg::RankImage& image, DeviceMemory& memory) {
  Sources to_load = REPRISE_TRY(sources_of(image));
  const Sources sources = to_load;
  const std::vector<uint64_t> kept_slabs = REPRISE_TRY(memory.match(image.slabs));
  std::vector<msg::Allocation> all;
  std::vector<msg::Allocation> kept;
  for (const msg::StoredAllocation& stored : image.allocations) {
    all.push_back(stored.allocation);
    if (std::binary_search(kept_slabs.begin(), kept_slabs.end(), stored.allocation.slab)) {
      kept.push_back(stored.allocation);
    }
  }
  const ChunkTable layout = REPRISE_TRY(memory.cut_into_chunks(all));
  // CUDA does not promise that new memory is zero, but programs come to rely on it. They must not
  // be given what was written in the work that is being undone.
  REPRISE_TRY(memory.zero_around(kept_slabs, kept));
  const ChunkTable before = REPRISE_TRY(memory.hash(kept));
  for (const DeviceChunk& chunk : before.chunks) {
    if (chunk.hash == sources.at(chunk.address).hash) to_load.erase(chunk.address);
  }
  if (to_load.empty()) return {};

  for (const DeviceChunk& chunk : layout.chunks) {
    if (!to_load.contains(chunk.address)) continue;
    const ByteView bytes = REPRISE_TRY(packs.read(sources.at(chunk.address)));
    REPRISE_TRY(memory.copy_in(chunk, bytes.data()));
  }
  const ChunkTable after = REPRISE_TRY(memory.hash(all));
  for (const DeviceChunk& chunk : after.chunks) {
    if (chunk.hash != sources.at(chunk.address).hash) {
      return Error{fmt::format("device memory at {:#x} does not match its hash after the restore",
                               raw(chunk.address)),
                   "check the device's health"};
    }
  }
  return {};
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
               const std::string& folder, FileSystem& files) {
  for (const msg::StoredFile& file : image.files) {
    if (!is_plain_name(file.name)) {
      return Error{"the checkpoint holds \"" + file.name + "\", which is not a plain file name"};
    }
  }
  PackReader packs({files, store});
  REPRISE_TRY(restore_device(packs, image, memory));
  return restore_files(packs, image, folder);
}

}  // namespace reprise
