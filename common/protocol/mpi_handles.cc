#include "common/protocol/mpi_handles.h"

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <string>

namespace reprise::mpi {
namespace {

void* object(const char* name) { return library_symbol((std::string("ompi_mpi_") + name).c_str()); }

template <typename T>
Datatype scalar(const char* name) {
  return {object(name), sizeof(T), sizeof(T), alignof(T)};
}

template <typename T>
Datatype complex(const char* name) {
  return scalar<std::array<T, 2>>(name);
}

template <typename T>
Datatype with_index(const char* name) {
  struct Pair {
    T value;
    int index;
  };
  return {object(name), sizeof(T) + sizeof(int), sizeof(Pair), alignof(Pair),
          offsetof(Pair, index)};
}

}  // namespace

void* library_symbol(const char* name) {
  // The global scope comes first: a program may hold the copy of an object that everyone uses.
  if (void* address = dlsym(RTLD_DEFAULT, name)) return address;
  // An interpreter's extension loads libmpi into a scope of its own.
  void* library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* address = dlsym(library, name);
  dlclose(library);
  return address;
}

std::span<const Datatype> datatypes() {
  static const std::array table = {
      scalar<char>("byte"),
      scalar<int>("int"),
      scalar<float>("float"),
      scalar<double>("double"),
      scalar<char>("char"),
      scalar<char>("signed_char"),
      scalar<char>("unsigned_char"),
      scalar<char>("packed"),
      scalar<wchar_t>("wchar"),
      scalar<short>("short"),
      scalar<short>("unsigned_short"),
      scalar<int>("unsigned"),
      scalar<long>("long"),
      scalar<long>("unsigned_long"),
      scalar<long long>("long_long_int"),
      scalar<long long>("unsigned_long_long"),
      scalar<long double>("long_double"),
      scalar<int8_t>("int8_t"),
      scalar<uint8_t>("uint8_t"),
      scalar<int16_t>("int16_t"),
      scalar<uint16_t>("uint16_t"),
      scalar<int32_t>("int32_t"),
      scalar<uint32_t>("uint32_t"),
      scalar<int64_t>("int64_t"),
      scalar<uint64_t>("uint64_t"),
      scalar<ptrdiff_t>("aint"),
      scalar<long long>("offset"),
      scalar<long long>("count"),
      scalar<bool>("c_bool"),
      scalar<bool>("cxx_bool"),
      complex<float>("c_float_complex"),
      complex<double>("c_double_complex"),
      complex<long double>("c_long_double_complex"),
      complex<float>("cxx_cplex"),
      complex<double>("cxx_dblcplex"),
      complex<long double>("cxx_ldblcplex"),
      // Fortran's by name, but common in C programs.
      complex<float>("cplex"),
      complex<double>("dblcplex"),
      scalar<int>("integer"),
      scalar<float>("real"),
      scalar<double>("dblprec"),
      with_index<short>("short_int"),
      with_index<int>("2int"),
      with_index<long>("long_int"),
      with_index<float>("float_int"),
      with_index<double>("double_int"),
      with_index<long double>("longdbl_int"),
  };
  return table;
}

std::span<void* const> reductions() {
  static const std::array table = {
      object("op_sum"),  object("op_prod"), object("op_max"),    object("op_min"),
      object("op_land"), object("op_lor"),  object("op_lxor"),   object("op_band"),
      object("op_bor"),  object("op_bxor"), object("op_maxloc"), object("op_minloc"),
  };
  return table;
}

}  // namespace reprise::mpi
