// Memory for the data of an MPI call. Unlike Bytes it is not cleared, and large blocks are used
// again: faulting in fresh pages takes longer than the copy that fills them.
#pragma once

#include <memory>

#include "common/base/types.h"

namespace reprise::mpi {

class Storage {
 public:
  // Follow the end, so that the data can be padded where it lies.
  static constexpr size_t kSpareBytes = 64;

  Storage() = default;
  // The bytes have no particular value.
  explicit Storage(size_t size_bytes);
  explicit Storage(ByteView bytes);

  [[nodiscard]] std::byte* data() const { return block_.get(); }
  [[nodiscard]] size_t size() const { return block_ ? size_bytes_ : 0; }
  [[nodiscard]] std::span<std::byte> bytes() const { return {data(), size()}; }

 private:
  struct Release {
    size_t capacity_bytes;
    void operator()(std::byte* block) const;
  };

  std::unique_ptr<std::byte, Release> block_;
  size_t size_bytes_ = 0;
};

}  // namespace reprise::mpi
