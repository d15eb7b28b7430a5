#include "interceptor/mpi/datatype.h"

#include <dlfcn.h>

#include <algorithm>

#include "interceptor/pass.h"

namespace reprise::interceptor {
namespace {

Datatype predefined(const mpi::Datatype& known) {
  const int64_t first_bytes = known.size_bytes - (known.index_offset != 0 ? sizeof(int) : 0);
  Datatype type{.runs = {{0, first_bytes, first_bytes}},
                .size_bytes = known.size_bytes,
                .upper_bound = known.extent_bytes,
                .alignment_bytes = known.alignment_bytes,
                .committed = true,
                .number = &known - mpi::datatypes().data()};
  if (known.index_offset != 0) type.runs.push_back({known.index_offset, sizeof(int), sizeof(int)});
  return type;
}

}  // namespace

bool Datatype::dense() const {
  return runs.size() == 1 && runs.front().size_bytes == extent_bytes();
}

void Datatype::append(const Datatype& part, int64_t count, int64_t offset) {
  if (count == 0 || (part.size_bytes == 0 && !part.resized)) return;
  const int64_t reach = (count - 1) * part.extent_bytes();
  const int64_t lower = offset + part.lower_bound + std::min<int64_t>(reach, 0);
  const int64_t upper = offset + part.upper_bound + std::max<int64_t>(reach, 0);
  if (!resized && (size_bytes == 0 || part.resized)) {
    lower_bound = lower;
    upper_bound = upper;
  } else if (resized == part.resized) {
    lower_bound = std::min(lower_bound, lower);
    upper_bound = std::max(upper_bound, upper);
  }
  resized = resized || part.resized;
  alignment_bytes = std::max(alignment_bytes, part.alignment_bytes);
  size_bytes += count * part.size_bytes;

  if (part.dense()) {
    const Run& run = part.runs.front();
    add_run({offset + run.offset, count * run.size_bytes, run.item_bytes});
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    for (const Run& run : part.runs) {
      add_run({offset + i * part.extent_bytes() + run.offset, run.size_bytes, run.item_bytes});
    }
  }
}

void Datatype::pad() {
  const int64_t excess = extent_bytes() % alignment_bytes;
  if (!resized && excess != 0) upper_bound += alignment_bytes - excess;
}

void Datatype::resize(int64_t lower, int64_t extent) {
  lower_bound = lower;
  upper_bound = lower + extent;
  resized = true;
}

void Datatype::add_run(const Run& run) {
  if (!runs.empty() && runs.back().offset + runs.back().size_bytes == run.offset &&
      runs.back().item_bytes == run.item_bytes) {
    runs.back().size_bytes += run.size_bytes;
  } else {
    runs.push_back(run);
  }
}

std::shared_ptr<Datatype> datatype(MPI_Datatype handle) {
  if (std::shared_ptr<Datatype> found = Datatypes::find(handle)) return found;
  require(handle != nullptr && handle != REPRISE_PREDEFINED(MPI_Datatype, ompi_mpi_datatype_null),
          MPI_ERR_TYPE);
  for (const mpi::Datatype& known : mpi::datatypes()) {
    if (known.handle == handle) return Datatypes::get(Datatypes::add(predefined(known), handle));
  }
  // Only a predefined one lies in a loaded object; any other has been freed.
  Dl_info object{};
  require(dladdr(handle, &object) != 0, MPI_ERR_TYPE);
  refuse("a predefined MPI datatype that is not one of C's or C++'s",
         "use the C datatype of the same size");
}

MPI_Datatype byte_type() { return REPRISE_PREDEFINED(MPI_Datatype, ompi_mpi_byte); }

}  // namespace reprise::interceptor
