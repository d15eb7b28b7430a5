// Reduction operations: MPI's, which the agent applies, and the application's own functions.
#pragma once

#include "common/protocol/mpi_call.h"
#include "interceptor/mpi/buffer.h"

namespace reprise::interceptor {

// An operation on one datatype. Its operands are packed for the application's function, and keep
// their padding for MPI's.
class Reduction {
 public:
  // Throws MpiError unless the two go together.
  Reduction(MPI_Op op, MPI_Datatype type);

  // As a Call names them.
  [[nodiscard]] uint32_t number() const { return number_; }
  [[nodiscard]] mpi::BufferShape shape(int count) const;
  [[nodiscard]] bool commutes() const { return number_ != mpi::kOrderedFunction; }

  // The block whose packed form is an operand.
  [[nodiscard]] Block operand(const Block& block) const;
  // in_out = in op in_out. The application's function may run under a Pass.
  void combine(std::span<std::byte> in, std::span<std::byte> in_out) const;

 private:
  void call_function(std::span<std::byte> in, std::span<std::byte> in_out) const;

  uint32_t number_ = 0;
  MPI_User_function* function_ = nullptr;
  MPI_Datatype handle_;
  std::shared_ptr<const Datatype> type_;
};

}  // namespace reprise::interceptor
