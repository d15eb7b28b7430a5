// TensorBoard's event files. Their names and every record hold a time, so no two runs leave the
// same bytes, and they are compared by what they say.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/base/result.h"

namespace reprise::cli::chaos {

[[nodiscard]] bool is_event_file(const std::filesystem::path& path);

// Of all such files of a run.
struct Series {
  // Fails if a file is not whole.
  static Result<Series> read(const std::filesystem::path& folder,
                             const std::vector<std::string>& names);

  // The first way in which `found` differs, or nothing.
  [[nodiscard]] std::string difference(const Series& found) const;

  using Points = std::multiset<std::pair<uint64_t, std::string>>;  // Step and value.
  std::map<std::string, Points> by_tag;
};

}  // namespace reprise::cli::chaos
