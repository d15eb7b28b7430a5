// What the tests of the store and of device memory share.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

#include "common/base/files.h"
#include "common/base/result.h"
#include "common/base/types.h"
#include "common/protocol/counted_call.h"

namespace reprise {

// The value. An error fails the test.
template <typename T>
T must(Result<T>&& result) {
  if (!result) throw std::runtime_error(result.error().text());
  return result.take();
}

template <typename T>
testing::AssertionResult fails_with(const Result<T>& result, std::string_view text) {
  if (result) return testing::AssertionFailure() << "it succeeded";
  if (result.error().text().find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it failed with: " << result.error().text();
}

inline Bytes random_bytes(uint64_t seed, size_t size_bytes) {
  Bytes bytes(size_bytes);
  std::byte* start = bytes.data();
  for (size_t i = 0; i < size_bytes; i += 8) {
    const uint64_t word = derive_key(seed, i);
    std::memcpy(start + i, &word, size_bytes - i < 8 ? size_bytes - i : 8);
  }
  return bytes;
}

class TemporaryFolder {
 public:
  TemporaryFolder() { REPRISE_CHECK(mkdtemp(path_.data()) != nullptr); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { (void)remove_tree(path_); }

  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = testing::TempDir() + "reprise-store-XXXXXX";
};

}  // namespace reprise
