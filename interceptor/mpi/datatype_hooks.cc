// MPI's calls that make and describe datatypes, and that pack data by them.
#include <algorithm>
#include <climits>
#include <utility>

#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {
namespace {

struct Piece {
  int length;
  int64_t offset;
  MPI_Datatype type;
};

void publish(Datatype type, Datatype::Envelope envelope, MPI_Datatype* out) {
  require(out != nullptr, MPI_ERR_ARG);
  type.pad();
  type.envelope = envelope;
  *out = Datatypes::add(std::move(type));
}

// The hook `function`, whose new type has `count` pieces. `arrays` are what `piece` reads.
int construct(const char* function, int count, std::initializer_list<const void*> arrays,
              Datatype::Envelope envelope, MPI_Datatype* out, FunctionRef<Piece(int)> piece) {
  return guarded(function, nullptr, [&] {
    require(count >= 0, MPI_ERR_COUNT);
    for (const void* array : arrays) require(array != nullptr || count == 0, MPI_ERR_ARG);
    Datatype type;
    for (int i = 0; i < count; ++i) {
      const Piece next = piece(i);
      require(next.length >= 0, MPI_ERR_ARG);
      type.append(*datatype(next.type), next.length, next.offset);
    }
    publish(std::move(type), envelope, out);
  });
}

int64_t extent_of(MPI_Datatype type) { return datatype(type)->extent_bytes(); }

// With the same layout, and none of the identity.
Datatype layout_of(MPI_Datatype handle) {
  Datatype type = *datatype(handle);
  type.number.reset();
  type.name.reset();
  return type;
}

template <typename Number>
void give_extent(MPI_Datatype handle, Number* lower, Number* extent) {
  give<Number>(lower, datatype(handle)->lower_bound);
  give<Number>(extent, extent_of(handle));
}

template <typename Number>
void give_true_extent(MPI_Datatype handle, Number* lower, Number* extent) {
  const auto type = datatype(handle);
  int64_t first = type->runs.empty() ? 0 : INT64_MAX;
  int64_t end = type->runs.empty() ? 0 : INT64_MIN;
  for (const Datatype::Run& run : type->runs) {
    first = std::min(first, run.offset);
    end = std::max(end, run.offset + run.size_bytes);
  }
  give<Number>(lower, first);
  give<Number>(extent, end - first);
}

int narrowed(int64_t number) {
  return number <= INT_MAX ? static_cast<int>(number) : MPI_UNDEFINED;
}

int64_t whole_elements(const MPI_Status* status, const Datatype& type) {
  require(status != nullptr, MPI_ERR_ARG);
  if (type.size_bytes == 0) return 0;
  const auto size = static_cast<int64_t>(status->_ucount);
  return size % type.size_bytes == 0 ? size / type.size_bytes : MPI_UNDEFINED;
}

int64_t basic_elements(const MPI_Status* status, const Datatype& type) {
  const int64_t whole = whole_elements(status, type);
  if (type.number || type.size_bytes == 0) return whole;
  const auto size = static_cast<int64_t>(status->_ucount);
  int64_t rest = size % type.size_bytes;
  int64_t items = 0;
  for (const Datatype::Run& run : type.runs) {
    const int64_t taken = std::min(rest, run.size_bytes);
    if (taken % run.item_bytes != 0) return MPI_UNDEFINED;
    items += (size / type.size_bytes * run.size_bytes + taken) / run.item_bytes;
    rest -= taken;
  }
  return items;
}

// The place of `data` in a buffer of packed bytes. Moves `position` past it.
Block packed_place(const Block& data, const void* buffer, int size, int* position) {
  require(position != nullptr && *position >= 0 && size >= 0, MPI_ERR_ARG);
  require(*position + data.size_bytes() <= static_cast<uint64_t>(size), MPI_ERR_TRUNCATE);
  const auto length = static_cast<int>(data.size_bytes());
  return Block::of(buffer, size, byte_type())
      .slice(std::exchange(*position, *position + length), length);
}

}  // namespace

extern "C" {

int MPI_Type_contiguous(int count, MPI_Datatype old, MPI_Datatype* out) {
  return construct(__func__, count < 0 ? count : 1, {}, {MPI_COMBINER_CONTIGUOUS, 1, 0, 1}, out,
                   [&](int) { return Piece{count, 0, old}; });
}

int MPI_Type_vector(int count, int length, int stride, MPI_Datatype old, MPI_Datatype* out) {
  return construct(__func__, count, {}, {MPI_COMBINER_VECTOR, 3, 0, 1}, out,
                   [&](int i) { return Piece{length, extent_of(old) * stride * i, old}; });
}

int MPI_Type_create_hvector(int count, int length, MPI_Aint stride, MPI_Datatype old,
                            MPI_Datatype* out) {
  return construct(__func__, count, {}, {MPI_COMBINER_HVECTOR, 2, 1, 1}, out,
                   [&](int i) { return Piece{length, stride * i, old}; });
}

int MPI_Type_indexed(int count, const int lengths[], const int offsets[], MPI_Datatype old,
                     MPI_Datatype* out) {
  return construct(__func__, count, {lengths, offsets}, {MPI_COMBINER_INDEXED, 2 * count + 1, 0, 1},
                   out, [&](int i) { return Piece{lengths[i], extent_of(old) * offsets[i], old}; });
}

int MPI_Type_create_hindexed(int count, const int lengths[], const MPI_Aint offsets[],
                             MPI_Datatype old, MPI_Datatype* out) {
  return construct(__func__, count, {lengths, offsets},
                   {MPI_COMBINER_HINDEXED, count + 1, count, 1}, out,
                   [&](int i) { return Piece{lengths[i], offsets[i], old}; });
}

int MPI_Type_create_indexed_block(int count, int length, const int offsets[], MPI_Datatype old,
                                  MPI_Datatype* out) {
  return construct(__func__, count, {offsets}, {MPI_COMBINER_INDEXED_BLOCK, count + 2, 0, 1}, out,
                   [&](int i) { return Piece{length, extent_of(old) * offsets[i], old}; });
}

int MPI_Type_create_hindexed_block(int count, int length, const MPI_Aint offsets[],
                                   MPI_Datatype old, MPI_Datatype* out) {
  return construct(__func__, count, {offsets}, {MPI_COMBINER_HINDEXED_BLOCK, 2, count, 1}, out,
                   [&](int i) { return Piece{length, offsets[i], old}; });
}

int MPI_Type_create_struct(int count, const int lengths[], const MPI_Aint offsets[],
                           const MPI_Datatype types[], MPI_Datatype* out) {
  return construct(__func__, count, {lengths, offsets, types},
                   {MPI_COMBINER_STRUCT, count + 1, count, count}, out,
                   [&](int i) { return Piece{lengths[i], offsets[i], types[i]}; });
}

int MPI_Type_create_subarray(int dimensions, const int sizes[], const int lengths[],
                             const int starts[], int order, MPI_Datatype old, MPI_Datatype* out) {
  return guarded(__func__, nullptr, [&] {
    require(dimensions > 0, MPI_ERR_COUNT);
    require(sizes != nullptr && lengths != nullptr && starts != nullptr, MPI_ERR_ARG);
    require(order == MPI_ORDER_C || order == MPI_ORDER_FORTRAN, MPI_ERR_ARG);
    Datatype type = layout_of(old);
    for (int step = 0; step < dimensions; ++step) {
      const int i = order == MPI_ORDER_C ? dimensions - 1 - step : step;
      require(lengths[i] > 0 && starts[i] >= 0 && int64_t{starts[i]} + lengths[i] <= sizes[i],
              MPI_ERR_ARG);
      Datatype outer;
      outer.append(type, lengths[i], starts[i] * type.extent_bytes());
      outer.resize(0, sizes[i] * type.extent_bytes());
      type = std::move(outer);
    }
    publish(std::move(type), {MPI_COMBINER_SUBARRAY, 3 * dimensions + 2, 0, 1}, out);
  });
}

int MPI_Type_create_resized(MPI_Datatype old, MPI_Aint lower, MPI_Aint extent, MPI_Datatype* out) {
  return guarded(__func__, nullptr, [&] {
    Datatype type = layout_of(old);
    type.resize(lower, extent);
    publish(std::move(type), {MPI_COMBINER_RESIZED, 0, 2, 1}, out);
  });
}

int MPI_Type_dup(MPI_Datatype old, MPI_Datatype* out) {
  return guarded(__func__, nullptr,
                 [&] { publish(layout_of(old), {MPI_COMBINER_DUP, 0, 0, 1}, out); });
}

int MPI_Type_commit(MPI_Datatype* type) {
  return guarded(__func__, nullptr, [&] { datatype(given(type))->committed = true; });
}

int MPI_Type_free(MPI_Datatype* type) {
  return guarded(__func__, nullptr, [&] {
    Datatypes::remove(given(type));
    *type = REPRISE_PREDEFINED(MPI_Datatype, ompi_mpi_datatype_null);
  });
}

int MPI_Type_size(MPI_Datatype type, int* size) {
  return guarded(__func__, nullptr, [&] { give(size, narrowed(datatype(type)->size_bytes)); });
}

int MPI_Type_size_x(MPI_Datatype type, MPI_Count* size) {
  return guarded(__func__, nullptr, [&] { give<MPI_Count>(size, datatype(type)->size_bytes); });
}

int MPI_Type_get_extent(MPI_Datatype type, MPI_Aint* lower, MPI_Aint* extent) {
  return guarded(__func__, nullptr, [&] { give_extent(type, lower, extent); });
}

int MPI_Type_get_extent_x(MPI_Datatype type, MPI_Count* lower, MPI_Count* extent) {
  return guarded(__func__, nullptr, [&] { give_extent(type, lower, extent); });
}

int MPI_Type_get_true_extent(MPI_Datatype type, MPI_Aint* lower, MPI_Aint* extent) {
  return guarded(__func__, nullptr, [&] { give_true_extent(type, lower, extent); });
}

int MPI_Type_get_true_extent_x(MPI_Datatype type, MPI_Count* lower, MPI_Count* extent) {
  return guarded(__func__, nullptr, [&] { give_true_extent(type, lower, extent); });
}

int MPI_Type_get_envelope(MPI_Datatype type, int* integers, int* addresses, int* datatypes,
                          int* combiner) {
  return guarded(__func__, nullptr, [&] {
    const Datatype::Envelope envelope = datatype(type)->envelope;
    give(integers, envelope.integers);
    give(addresses, envelope.addresses);
    give(datatypes, envelope.datatypes);
    give(combiner, envelope.combiner);
  });
}

int MPI_Type_set_name(MPI_Datatype type, const char* name) {
  return guarded(__func__, nullptr, [&] {
    const auto named = datatype(type);
    const std::lock_guard lock(objects_mutex);
    named->name = &given(name);
  });
}

int MPI_Type_get_name(MPI_Datatype handle, char* name, int* length) {
  return guarded(__func__, nullptr, [&] {
    const auto type = datatype(handle);
    std::unique_lock lock(objects_mutex);
    std::optional<std::string> text = type->name;
    lock.unlock();
    if (!text && type->number) {
      text = ask_for_text({.operation = mpi::Operation::kTypeName, .send = {*type->number}});
    }
    give_text(text.value_or(""), name, MPI_MAX_OBJECT_NAME, length);
  });
}

int MPI_Get_address(const void* location, MPI_Aint* address) {
  return guarded(__func__, nullptr, [&] { give(address, reinterpret_cast<MPI_Aint>(location)); });
}

int MPI_Get_count(const MPI_Status* status, MPI_Datatype type, int* count) {
  return guarded(__func__, nullptr,
                 [&] { give(count, narrowed(whole_elements(status, *datatype(type)))); });
}

int MPI_Get_elements(const MPI_Status* status, MPI_Datatype type, int* count) {
  return guarded(__func__, nullptr,
                 [&] { give(count, narrowed(basic_elements(status, *datatype(type)))); });
}

int MPI_Get_elements_x(const MPI_Status* status, MPI_Datatype type, MPI_Count* count) {
  return guarded(__func__, nullptr,
                 [&] { give<MPI_Count>(count, basic_elements(status, *datatype(type))); });
}

int MPI_Pack(const void* data, int count, MPI_Datatype type, void* buffer, int size, int* position,
             MPI_Comm comm) {
  return guarded(__func__, comm, [&] {
    const Block block = Block::of(data, count, type);
    packed_place(block, buffer, size, position).unpack(block.pack());
  });
}

int MPI_Unpack(const void* buffer, int size, int* position, void* data, int count,
               MPI_Datatype type, MPI_Comm comm) {
  return guarded(__func__, comm, [&] {
    const Block block = Block::of(data, count, type);
    block.unpack(packed_place(block, buffer, size, position).pack());
  });
}

int MPI_Pack_size(int count, MPI_Datatype type, MPI_Comm comm, int* size) {
  return guarded(__func__, comm, [&] {
    require(count >= 0, MPI_ERR_COUNT);
    give(size, narrowed(count * datatype(type)->size_bytes));
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
