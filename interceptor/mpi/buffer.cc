#include "interceptor/mpi/buffer.h"

#include <climits>

#include "interceptor/mpi/errors.h"
#include "interceptor/pass.h"

namespace reprise::interceptor {
namespace {

uint32_t number_of(const mpi::Datatype& type) { return &type - mpi::datatypes().data(); }

std::span<std::byte> block(const void* data, int64_t first, int64_t count,
                           const mpi::Datatype& type) {
  require(data != MPI_IN_PLACE, MPI_ERR_ARG);
  if (count == 0) return {};
  require(data != nullptr, MPI_ERR_BUFFER);
  // Only the blocks of a receive buffer are ever written.
  auto* const start = static_cast<std::byte*>(const_cast<void*>(data));
  return {start + first * type.extent_bytes, static_cast<size_t>(count) * type.extent_bytes};
}

}  // namespace

const mpi::Datatype& datatype(MPI_Datatype handle) {
  require(handle != nullptr, MPI_ERR_TYPE);
  for (const mpi::Datatype& type : mpi::datatypes()) {
    if (type.handle == handle) return type;
  }
  require(handle != mpi::library_symbol("ompi_mpi_datatype_null"), MPI_ERR_TYPE);
  refuse("an MPI datatype that is not one of C's or C++'s predefined ones",
         "use the C datatype of the same size");
}

std::vector<int> checked_counts(const int* counts, int members) {
  require(counts != nullptr, MPI_ERR_COUNT);
  int64_t offset = 0;
  for (const int count : std::span(counts, members)) {
    require(count >= 0, MPI_ERR_COUNT);
    // The agent puts the blocks end to end, and MPI takes their offsets as ints.
    if (offset > INT_MAX) {
      refuse("an MPI collective whose counts add up to more than INT_MAX", "split the call");
    }
    offset += count;
  }
  return {counts, counts + members};
}

MpiBuffer MpiBuffer::of(const void* data, int count, MPI_Datatype type, int64_t times) {
  const mpi::Datatype& known = datatype(type);
  require(count >= 0, MPI_ERR_COUNT);
  return {{number_of(known), count}, {}, {block(data, 0, count * times, known)}};
}

MpiBuffer MpiBuffer::with_offsets(const void* data, const int* counts, const int* offsets,
                                  MPI_Datatype type, int members) {
  const mpi::Datatype& known = datatype(type);
  require(offsets != nullptr, MPI_ERR_ARG);
  MpiBuffer buffer{{number_of(known)}, checked_counts(counts, members)};
  for (int i = 0; i < members; ++i) {
    buffer.blocks.push_back(block(data, offsets[i], counts[i], known));
  }
  return buffer;
}

MpiBuffer MpiBuffer::or_in_place(const void* data, int count, MPI_Datatype type, int64_t times) {
  return data == MPI_IN_PLACE ? in_place() : of(data, count, type, times);
}

uint64_t MpiBuffer::size_bytes() const {
  uint64_t total = 0;
  for (const std::span<std::byte> part : blocks) total += part.size();
  return total;
}

}  // namespace reprise::interceptor
