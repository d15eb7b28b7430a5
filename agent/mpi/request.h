// The agent's own copy of a call and its buffers, which outlives the application that made it.
#pragma once

#include "common/base/types.h"
#include "common/protocol/mpi_call.h"

namespace reprise::mpi {

class Request {
 public:
  explicit Request(Bytes bytes);

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] std::span<std::byte> section(Section section);
  [[nodiscard]] std::span<const int> numbers(Section section);

  [[nodiscard]] size_t offset_of(Section section) const;
  [[nodiscard]] Bytes take_bytes() { return std::move(bytes_); }

 private:
  Call call_{};
  Bytes bytes_;
};

// The data is `answer.data_bytes` of `storage`, from `offset`.
struct Reply {
  Answer answer{};
  Bytes storage;
  size_t offset = 0;
};

}  // namespace reprise::mpi
