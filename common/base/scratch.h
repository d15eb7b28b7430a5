// A private folder in memory, for as long as the object lives. Making or ending one also removes
// those that this user's killed processes have left, which can hold whole process images. What a
// shelf in one names (shelf.h) goes with it.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/fd.h"

namespace reprise {

class Scratch {
 public:
  // Refuses if there is too little room to start this many ranks.
  static Result<Scratch> make(uint32_t ranks);
  // However little room there is.
  static Result<Scratch> make_small();
  Scratch(Scratch&& other) noexcept
      : path_(std::exchange(other.path_, {})), lock_(std::move(other.lock_)) {}
  ~Scratch();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  explicit Scratch(std::string path) : path_(std::move(path)) {}

  std::string path_;
  Fd lock_;
};

}  // namespace reprise
