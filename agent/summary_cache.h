// Kernel summaries on disk, shared by ranks and jobs.
//
// What find() gives was kept under the same key by the same analyser, and is whole. Nothing here
// fails: a cache that is damaged, foreign, full or unwritable costs only time. Any number of
// processes may use one folder at once, and may be killed at any moment.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "common/base/fd.h"
#include "common/base/types.h"

namespace reprise {

using ContentHash = std::array<uint64_t, 2>;

[[nodiscard]] ContentHash content_hash(ByteView bytes);
// A hash of the analyser's sources, made by the build.
[[nodiscard]] const char* analyser_version();

class SummaryCache {
 public:
  struct Key {
    ContentHash image;
    std::string kernel;
    int ptx_target = 0;
    // Empty for PTX. For SASS, all else that the summary depends on, such as the disassembler.
    std::string sass;

    auto operator<=>(const Key&) const = default;
  };

  static constexpr uint64_t kMostBytes = 256 * kMiB;

  // With an empty `folder` nothing is kept. `analyser` tells apart all that may summarise a kernel
  // differently. Beyond `most_bytes`, the entries that were used longest ago go.
  SummaryCache(std::string folder, std::string analyser, uint64_t most_bytes = kMostBytes);
  // In the user's cache folder, for this build's analyser.
  static SummaryCache of_this_user();

  [[nodiscard]] std::optional<Bytes> find(const Key& key) const;
  void keep(const Key& key, ByteView summary) const;
  // Waits while another holds a claim on the key, so that it can keep its summary first, but no
  // longer than the deadline. The claim lasts as long as the result.
  [[nodiscard]] Fd claim(const Key& key, Deadline deadline) const;

 private:
  struct Place {
    ContentHash name;
    std::string shelf;
    std::string path;
  };

  [[nodiscard]] Place place_of(const Key& key) const;
  void trim(const std::string& shelf) const;

  std::string folder_;
  std::string analyser_;
  uint64_t shelf_bytes_;
};

}  // namespace reprise
