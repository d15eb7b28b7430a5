// The agent's own copy of a call and its buffers, which outlives the application that made it.
#pragma once

#include "common/protocol/mpi_call.h"
#include "common/protocol/mpi_storage.h"

namespace reprise::mpi {

class Request {
 public:
  explicit Request(Storage bytes);

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] std::span<std::byte> section(Section section);
  [[nodiscard]] std::span<const int> numbers(Section section);

  [[nodiscard]] size_t offset_of(Section section) const;
  [[nodiscard]] Storage take_bytes() { return std::move(bytes_); }

 private:
  Call call_{};
  Storage bytes_;
};

// The data is `answer.data_bytes` of `storage`, from `offset`.
struct Reply {
  Answer answer{};
  Storage storage;
  size_t offset = 0;
};

}  // namespace reprise::mpi
