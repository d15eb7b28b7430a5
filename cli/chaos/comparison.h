// Compares the output and the files of two runs, leaving out what the user has named, and the
// times in progress bars, logs on stderr and event files, which no two runs share.
#pragma once

#include <regex.h>

#include <memory>
#include <string>
#include <vector>

#include "cli/chaos/event_files.h"
#include "cli/chaos/workspace.h"

namespace reprise::cli::chaos {

class Comparison {
 public:
  static Result<Comparison> from(const ChaosFlags& flags, uint32_t ranks);

  // The first difference, in one line, or nothing. `starts` is above 1 if the application was
  // started again to resume by itself, and so cannot have printed just the same.
  Result<std::string> difference(const RunFolder& expected, const RunFolder& found,
                                 size_t starts) const;
  // Whether any of a run's output or files would be compared.
  Result<bool> sees_anything(const RunFolder& run) const;

 private:
  // POSIX's, since std::regex overflows the stack on a long line.
  using Pattern = std::shared_ptr<regex_t>;
  using Lines = std::vector<std::string>;

  static Result<Pattern> compile(const char* flag, const std::string& text);
  [[nodiscard]] bool is_ignored(const std::string& line) const;
  Result<Lines> lines_of(const std::string& path) const;
  Result<Lines> lines_of_stderr(const std::string& path) const;
  // Takes the event files, and the folders that lead to them, out of `names`.
  Result<Series> take_series(const std::string& folder, std::vector<std::string>& names) const;
  Result<std::vector<std::string>> names_below(const std::string& folder) const;
  Result<std::string> in_file(const std::string& expected, const std::string& found) const;
  Result<std::string> in_tree(const std::string& expected, const std::string& found) const;
  Result<std::string> in_resumed_output(const RunFolder& expected, const RunFolder& found,
                                        size_t starts, uint32_t rank) const;

  uint32_t ranks_ = 0;
  bool compares_stderr_ = true;
  std::vector<Pattern> ignored_lines_;
  std::vector<Pattern> masks_;
  Pattern log_time_;
  std::vector<std::string> ignored_files_;
};

}  // namespace reprise::cli::chaos
