#include "interceptor/mpi/reduction.h"

#include <algorithm>
#include <climits>

#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {
namespace {

struct OwnOperation {
  MPI_User_function* function;
  bool commutes;
};
using OwnOperations = Handles<MPI_Op, OwnOperation, MPI_ERR_OP>;

// Packed elements, laid out as the application has them.
class Unpacked {
 public:
  Unpacked(const std::shared_ptr<const Datatype>& type, int count, ByteView packed) {
    int64_t first = std::min<int64_t>(0, type->lower_bound);
    int64_t end = std::max<int64_t>(0, type->upper_bound);
    for (const Datatype::Run& run : type->runs) {
      first = std::min(first, run.offset);
      end = std::max(end, run.offset + run.size_bytes);
    }
    const int64_t reach = (count - 1) * type->extent_bytes();
    const size_t before = round_up(-first - std::min<int64_t>(reach, 0), alignof(std::max_align_t));
    memory_.resize(before + end + std::max<int64_t>(reach, 0));
    block = {reinterpret_cast<uintptr_t>(memory_.data() + before), count, type};
    block.unpack(packed);
  }

  [[nodiscard]] void* data() const { return reinterpret_cast<void*>(block.start); }

  Block block;

 private:
  Bytes memory_;
};

}  // namespace

Reduction::Reduction(MPI_Op op, MPI_Datatype type) : handle_(type), type_(datatype(type)) {
  const std::span<void* const> known = mpi::reductions();
  number_ = std::find(known.begin(), known.end(), op) - known.begin();
  if (number_ < known.size()) {
    require(type_->number.has_value(), MPI_ERR_OP);
    return;
  }
  const auto own = OwnOperations::get(op);
  require(type_->size_bytes <= INT_MAX, MPI_ERR_TYPE);
  function_ = own->function;
  number_ = own->commutes ? mpi::kCommutativeFunction : mpi::kOrderedFunction;
}

mpi::BufferShape Reduction::shape(int count) const {
  if (function_ == nullptr) return {*type_->number, count};
  return {.count = count, .opaque_bytes = static_cast<int32_t>(type_->size_bytes)};
}

Block Reduction::operand(const Block& block) const {
  if (function_ != nullptr || type_->dense()) return block;
  return {block.start, block.count * type_->extent_bytes(), datatype(byte_type()), block.on_device};
}

void Reduction::combine(std::span<std::byte> in, std::span<std::byte> in_out) const {
  if (in.empty()) return;
  if (function_ != nullptr) return call_function(in, in_out);
  combine_in_agent({.operation = mpi::Operation::kCombine,
                    .reduction = number_,
                    .receive = shape(static_cast<int>(in.size() / type_->extent_bytes()))},
                   in, in_out);
}

void Reduction::call_function(std::span<std::byte> in, std::span<std::byte> in_out) const {
  int count = static_cast<int>(in.size() / type_->size_bytes);
  MPI_Datatype handle = handle_;
  if (type_->dense() && type_->runs.front().offset == 0) {
    return function_(in.data(), in_out.data(), &count, &handle);
  }
  const Unpacked left(type_, count, in);
  const Unpacked right(type_, count, in_out);
  function_(left.data(), right.data(), &count, &handle);
  const Bytes result = right.block.pack();
  std::copy(result.begin(), result.end(), in_out.begin());
}

extern "C" {

int MPI_Op_create(MPI_User_function* function, int commute, MPI_Op* op) {
  // The bindings go on to write into the handle, as if it were libmpi's.
  if (function != nullptr &&
      reinterpret_cast<void*>(function) == mpi::library_symbol("ompi_mpi_cxx_op_intercept")) {
    refuse("MPI::Op::Init of the C++ bindings", "call MPI_Op_create");
  }
  return guarded(__func__, nullptr, [&] {
    require(function != nullptr, MPI_ERR_ARG);
    give(op, OwnOperations::add({function, commute != 0}));
  });
}

int MPI_Op_free(MPI_Op* op) {
  return guarded(__func__, nullptr, [&] {
    OwnOperations::remove(given(op));
    *op = REPRISE_PREDEFINED(MPI_Op, ompi_mpi_op_null);
  });
}

int MPI_Op_commutative(MPI_Op op, int* commute) {
  return guarded(__func__, nullptr,
                 [&] { give<int>(commute, Reduction(op, byte_type()).commutes()); });
}

int MPI_Reduce_local(const void* inbuf, void* inoutbuf, int count, MPI_Datatype type, MPI_Op op) {
  return guarded(__func__, nullptr, [&] {
    const Reduction reduction(op, type);
    const Block target = reduction.operand(Block::of(inoutbuf, count, type));
    Bytes in = reduction.operand(Block::of(inbuf, count, type)).pack();
    Bytes in_out = target.pack();
    reduction.combine(in, in_out);
    target.unpack(in_out);
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
