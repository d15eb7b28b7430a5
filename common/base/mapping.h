// A whole file mapped shared and writable, for as long as the object lives.
#pragma once

#include <memory>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {

class Mapping {
 public:
  Mapping() = default;
  // The descriptor may be closed afterwards. Children made by fork do not inherit the mapping.
  static Result<Mapping> of(int fd);

  [[nodiscard]] std::span<std::byte> bytes() const {
    return {start_.get(), start_ ? start_.get_deleter().size_bytes : 0};
  }
  template <typename T>
  [[nodiscard]] T& as() const {
    return *reinterpret_cast<T*>(start_.get());
  }
  explicit operator bool() const { return start_ != nullptr; }

 private:
  struct Unmap {
    size_t size_bytes;
    void operator()(std::byte* start) const;
  };
  std::unique_ptr<std::byte, Unmap> start_{nullptr, Unmap{0}};
};

}  // namespace reprise
