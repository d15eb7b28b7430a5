// A buffer argument of an MPI call, checked, as the blocks of memory that it names. Everything here
// throws MpiError for an erroneous argument.
#pragma once

#include <mpi.h>

#include "common/base/types.h"
#include "common/protocol/mpi_call.h"
#include "common/protocol/mpi_handles.h"

namespace reprise::interceptor {

// The default stands for an argument that has no meaning on this rank.
struct MpiBuffer {
  mpi::BufferShape shape{};
  std::vector<int> counts;
  std::vector<std::span<std::byte>> blocks;

  // `count` elements, `times` over.
  static MpiBuffer of(const void* data, int count, MPI_Datatype type, int64_t times = 1);
  // A block for each of `members` ranks.
  static MpiBuffer with_offsets(const void* data, const int* counts, const int* offsets,
                                MPI_Datatype type, int members);
  static MpiBuffer in_place() { return {{.in_place = true}}; }
  // Like of(), for where MPI_IN_PLACE is allowed.
  static MpiBuffer or_in_place(const void* data, int count, MPI_Datatype type, int64_t times = 1);

  [[nodiscard]] uint64_t size_bytes() const;
};

[[nodiscard]] const mpi::Datatype& datatype(MPI_Datatype handle);
// A copy of one count for each of `members` ranks.
[[nodiscard]] std::vector<int> checked_counts(const int* counts, int members);

}  // namespace reprise::interceptor
