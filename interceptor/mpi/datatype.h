// Datatypes, flattened to the runs of bytes that one element covers. Data crosses the mailbox
// packed, so an agent never learns of a derived type.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interceptor/mpi/handles.h"

namespace reprise::interceptor {

struct Datatype {
  struct Run {
    int64_t offset;
    int64_t size_bytes;
    int64_t item_bytes;  // Of the basic type that it is made of.
  };
  // What MPI_Type_get_envelope tells.
  struct Envelope {
    int combiner = MPI_COMBINER_NAMED;
    int integers = 0;
    int addresses = 0;
    int datatypes = 0;
  };

  std::vector<Run> runs;  // In the order of packing.
  int64_t size_bytes = 0;
  int64_t lower_bound = 0;
  int64_t upper_bound = 0;
  int64_t alignment_bytes = 1;
  bool resized = false;  // The bounds were given, and outweigh those of any data.
  bool committed = false;
  std::optional<uint32_t> number;  // In mpi::datatypes(), if it is predefined.
  std::optional<std::string> name;
  Envelope envelope;

  [[nodiscard]] int64_t extent_bytes() const { return upper_bound - lower_bound; }
  // Whether an array of it is one run.
  [[nodiscard]] bool dense() const;

  // Appends `count` elements of `part`, the first at `offset`.
  void append(const Datatype& part, int64_t count, int64_t offset);
  // Rounds the extent up as a C struct's is. For after the last append().
  void pad();
  void resize(int64_t lower, int64_t extent);

 private:
  void add_run(const Run& run);
};

using Datatypes = Handles<MPI_Datatype, Datatype, MPI_ERR_TYPE>;

// Throws MpiError unless `handle` is a datatype.
[[nodiscard]] std::shared_ptr<Datatype> datatype(MPI_Datatype handle);
[[nodiscard]] MPI_Datatype byte_type();

}  // namespace reprise::interceptor
