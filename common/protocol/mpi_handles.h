// Open MPI's predefined datatypes and operations, under numbers that mean the same in every
// process.
//
// A handle is the address of an object in libmpi. It is looked up by name at run time, because the
// interceptor must load into programs that have no MPI.
#pragma once

#include <cstdint>
#include <span>

namespace reprise::mpi {

struct Datatype {
  void* handle;
  uint32_t size_bytes;    // Without padding.
  uint32_t extent_bytes;  // From one element of an array to the next.
  uint32_t alignment_bytes;
  uint32_t index_offset;  // Where the int of a value-and-index pair lies, or 0.
};

// The address of a symbol of the loaded libmpi, or null.
[[nodiscard]] void* library_symbol(const char* name);

// Indexed by number. Call them only once libmpi is loaded.
[[nodiscard]] std::span<const Datatype> datatypes();
[[nodiscard]] std::span<void* const> reductions();

}  // namespace reprise::mpi
