#include "interceptor/mpi/buffer.h"

#include <algorithm>
#include <cstring>

#include "interceptor/mpi/device_buffers.h"

namespace reprise::interceptor {
namespace {

Block block_at(const void* data, int64_t offset_bytes, int64_t count, MPI_Datatype handle) {
  Block block{reinterpret_cast<uintptr_t>(data) + offset_bytes, count, datatype(handle)};
  require(block.type->committed, MPI_ERR_TYPE);
  require(count >= 0, MPI_ERR_COUNT);
  require(data != MPI_IN_PLACE, MPI_ERR_ARG);
  if (block.size_bytes() == 0) return block;
  // From MPI_BOTTOM, which is null, a type's offsets are addresses.
  const uintptr_t first = block.start + block.type->runs.front().offset;
  require(first != 0 && (data != nullptr || !block.type->number), MPI_ERR_BUFFER);
  block.on_device = is_on_device(reinterpret_cast<void*>(first));
  return block;
}

void copy(bool on_device, void* to, const void* from, size_t size_bytes) {
  if (on_device) return copy_with_device(to, from, size_bytes);
  std::memcpy(to, from, size_bytes);
}

}  // namespace

Block Block::of(const void* data, int64_t count, MPI_Datatype type) {
  return block_at(data, 0, count, type);
}

Block Block::of(std::span<std::byte> bytes) {
  return {reinterpret_cast<uintptr_t>(bytes.data()), static_cast<int64_t>(bytes.size()),
          datatype(byte_type())};
}

Block Block::slice(int64_t first, int64_t length) const {
  return {start + first * type->extent_bytes(), length, type, on_device};
}

std::optional<std::span<std::byte>> Block::direct() const {
  if (size_bytes() == 0) return std::span<std::byte>();
  if (on_device || !type->dense()) return std::nullopt;
  return std::span(reinterpret_cast<std::byte*>(start + type->runs.front().offset), size_bytes());
}

Bytes Block::pack() const {
  Bytes packed(size_bytes());
  for_each_run(packed.size(), [&](void* run, size_t offset, size_t size) {
    copy(on_device, packed.data() + offset, run, size);
  });
  return packed;
}

void Block::unpack(ByteView packed) const {
  for_each_run(std::min(packed.size(), size_bytes()), [&](void* run, size_t offset, size_t size) {
    copy(on_device, run, packed.data() + offset, size);
  });
}

void Block::for_each_run(size_t limit_bytes, FunctionRef<void(void*, size_t, size_t)> visit) const {
  if (limit_bytes == 0) return;
  if (type->dense()) {
    return visit(reinterpret_cast<void*>(start + type->runs.front().offset), 0, limit_bytes);
  }
  size_t done = 0;
  for (uintptr_t element = start;; element += type->extent_bytes()) {
    for (const Datatype::Run& run : type->runs) {
      const size_t size = std::min<size_t>(run.size_bytes, limit_bytes - done);
      visit(reinterpret_cast<void*>(element + run.offset), done, size);
      done += size;
      if (done == limit_bytes) return;
    }
  }
}

std::vector<int64_t> checked_counts(const int* counts, int members) {
  require(counts != nullptr, MPI_ERR_COUNT);
  for (const int count : std::span(counts, members)) require(count >= 0, MPI_ERR_COUNT);
  return {counts, counts + members};
}

MpiBuffer MpiBuffer::of(const void* data, int count, MPI_Datatype type, int64_t times) {
  const Block block = Block::of(data, count * times, type);
  require(count >= 0, MPI_ERR_COUNT);
  return {.handle = type, .type = block.type, .count = count, .blocks = {block}};
}

MpiBuffer MpiBuffer::or_in_place(const void* data, int count, MPI_Datatype type, int64_t times) {
  return data == MPI_IN_PLACE ? MpiBuffer{.in_place = true} : of(data, count, type, times);
}

MpiBuffer MpiBuffer::with_offsets(const void* data, const int* counts, const int* offsets,
                                  MPI_Datatype type, int members) {
  require(offsets != nullptr, MPI_ERR_ARG);
  MpiBuffer buffer{
      .handle = type, .type = datatype(type), .counts = checked_counts(counts, members)};
  for (int i = 0; i < members; ++i) {
    buffer.blocks.push_back(
        block_at(data, offsets[i] * buffer.type->extent_bytes(), counts[i], type));
  }
  return buffer;
}

MpiBuffer MpiBuffer::with_types(const void* data, const int* counts, const int* offsets,
                                const MPI_Datatype* types, int members) {
  require(counts != nullptr && offsets != nullptr && types != nullptr, MPI_ERR_ARG);
  MpiBuffer buffer{.handle = byte_type(), .type = datatype(byte_type())};
  for (int i = 0; i < members; ++i) {
    buffer.blocks.push_back(block_at(data, offsets[i], counts[i], types[i]));
    buffer.counts.push_back(static_cast<int64_t>(buffer.blocks.back().size_bytes()));
  }
  return buffer;
}

Block MpiBuffer::part(int rank) const {
  return counts.empty() ? blocks.front().slice(rank * count, count) : blocks[rank];
}

}  // namespace reprise::interceptor
