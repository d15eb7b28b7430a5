// A buffer argument of an MPI call, checked, as the blocks of memory that it names. Everything here
// throws MpiError for an erroneous argument.
#pragma once

#include "common/base/function_ref.h"
#include "common/base/types.h"
#include "interceptor/mpi/datatype.h"

namespace reprise::interceptor {

// An array of one datatype, in host or device memory. Not to be packed or unpacked under a Pass.
struct Block {
  uintptr_t start = 0;
  int64_t count = 0;
  std::shared_ptr<const Datatype> type;
  bool on_device = false;

  static Block of(const void* data, int64_t count, MPI_Datatype type);
  static Block of(std::span<std::byte> bytes);
  [[nodiscard]] Block slice(int64_t first, int64_t length) const;

  // When packed.
  [[nodiscard]] uint64_t size_bytes() const { return count == 0 ? 0 : count * type->size_bytes; }
  // The memory itself, if that is already its packed form on the host.
  [[nodiscard]] std::optional<std::span<std::byte>> direct() const;
  [[nodiscard]] Bytes pack() const;
  // Takes as much of `packed` as fits, which may end inside an element.
  void unpack(ByteView packed) const;

 private:
  // Visits the runs that hold the first `limit_bytes`, each with its offset when packed.
  void for_each_run(size_t limit_bytes, FunctionRef<void(void*, size_t, size_t)> visit) const;
};

// The default stands for an argument that has no meaning on this rank.
struct MpiBuffer {
  bool in_place = false;
  MPI_Datatype handle = nullptr;
  std::shared_ptr<const Datatype> type;
  int64_t count = 0;
  std::vector<int64_t> counts;  // In its place, if they differ by rank.
  std::vector<Block> blocks;

  // `count` elements, `times` over.
  static MpiBuffer of(const void* data, int count, MPI_Datatype type, int64_t times = 1);
  // Like of(), for where MPI_IN_PLACE is allowed.
  static MpiBuffer or_in_place(const void* data, int count, MPI_Datatype type, int64_t times = 1);
  // A block for each of `members` ranks.
  static MpiBuffer with_offsets(const void* data, const int* counts, const int* offsets,
                                MPI_Datatype type, int members);
  // The same, with a type for each, and offsets in bytes.
  static MpiBuffer with_types(const void* data, const int* counts, const int* offsets,
                              const MPI_Datatype* types, int members);

  // The part that goes to or comes from one rank.
  [[nodiscard]] Block part(int rank) const;
};

// A copy of one count for each of `members` ranks.
[[nodiscard]] std::vector<int64_t> checked_counts(const int* counts, int members);

}  // namespace reprise::interceptor
