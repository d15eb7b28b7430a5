#include "cli/chaos/comparison.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/protocol/job_paths.h"

namespace reprise::cli::chaos {
namespace {

namespace fs = std::filesystem;

constexpr size_t kQuotedBytes = 100;
constexpr uint64_t kMostTextBytes = 256 * kMiB;
// A time of day, and the id of a process or thread that loggers put after it.
constexpr const char* kLogTime = R"(\d\d:\d\d:\d\d([.,]\d+)?( +\d+(:\d+)? )?)";

// POSIX has no \d, and would silently take it for a d.
std::string with_digits_spelled_out(const std::string& pattern) {
  std::string spelled;
  bool in_brackets = false;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern.compare(at, 2, "\\d") == 0) {
      spelled += in_brackets ? "0-9" : "[0-9]";
      ++at;
    } else if (pattern[at] == '\\' && !in_brackets) {
      spelled += pattern.substr(at++, 2);
    } else {
      in_brackets = pattern[at] == '[' || (in_brackets && pattern[at] != ']');
      spelled += pattern[at];
    }
  }
  return spelled;
}

bool search(const regex_t& pattern, const std::string& line, size_t from, regmatch_t& match) {
  match = {static_cast<regoff_t>(from), static_cast<regoff_t>(line.size())};
  return regexec(&pattern, line.c_str(), 1, &match, REG_STARTEND) == 0;
}

std::string masked(const regex_t& mask, const std::string& line) {
  std::string rest;
  size_t at = 0;
  for (regmatch_t match; at < line.size() && search(mask, line, at, match);) {
    rest += line.substr(at, match.rm_so - at);
    at = match.rm_eo;
    if (match.rm_so == match.rm_eo && at < line.size()) rest += line[at++];
  }
  return rest + line.substr(at);
}

Result<bool> have_same_bytes(const std::string& one, const std::string& other) {
  std::array files{std::ifstream(one), std::ifstream(other)};
  std::array<std::string, 2> blocks;
  do {
    for (const int side : {0, 1}) {
      blocks[side].resize(64 * kKiB);
      files[side].read(blocks[side].data(), blocks[side].size());
      if (!files[side] && !files[side].eof())
        return errno_error("cannot read " + (side == 0 ? one : other));
      blocks[side].resize(files[side].gcount());
    }
  } while (blocks[0] == blocks[1] && !blocks[0].empty());
  return blocks[0] == blocks[1];
}

Result<bool> is_text(const std::string& path) {
  std::error_code error;
  return fs::file_size(path, error) <= kMostTextBytes &&
         REPRISE_TRY(read_file(path)).find('\0') == std::string::npos;
}

std::string excerpt(std::string line) {
  if (line.ends_with('\n')) line.pop_back();
  if (line.size() > kQuotedBytes) line = line.substr(0, kQuotedBytes) + "...";
  return "`" + line + "`";
}

std::string in_lines(const std::vector<std::string>& expected,
                     const std::vector<std::string>& found) {
  const auto [wanted, got] = std::ranges::mismatch(expected, found);
  if (wanted == expected.end()) return got == found.end() ? "" : "has an extra " + excerpt(*got);
  if (got == found.end()) return "ends before " + excerpt(*wanted);
  return fmt::format("has {} in place of {}", excerpt(*got), excerpt(*wanted));
}

}  // namespace

Result<Comparison::Pattern> Comparison::compile(const char* flag, const std::string& text) {
  auto pattern = std::make_unique<regex_t>();
  if (const int code =
          regcomp(pattern.get(), with_digits_spelled_out(text).c_str(), REG_EXTENDED)) {
    std::array<char, 128> why{};
    regerror(code, pattern.get(), why.data(), why.size());
    return Error{fmt::format("{} {}: {}", flag, text, why.data()), "write it as for `grep -E`"};
  }
  return Pattern(pattern.release(), [](regex_t* compiled) {
    regfree(compiled);
    delete compiled;
  });
}

Result<Comparison> Comparison::from(const ChaosFlags& flags, uint32_t ranks) {
  Comparison comparison;
  comparison.ranks_ = ranks;
  // An application that meets a fault may well complain of it.
  comparison.compares_stderr_ = !flags.unprotected;
  comparison.ignored_files_ = flags.ignored_files;
  for (const std::string& text : flags.ignored_lines)
    comparison.ignored_lines_.push_back(REPRISE_TRY(compile("--ignore", text)));
  for (const std::string& text : flags.masks)
    comparison.masks_.push_back(REPRISE_TRY(compile("--mask", text)));
  comparison.log_time_ = REPRISE_TRY(compile("a log's time", kLogTime));
  return comparison;
}

bool Comparison::is_ignored(const std::string& line) const {
  regmatch_t match;
  return std::ranges::any_of(
      ignored_lines_, [&](const Pattern& pattern) { return search(*pattern, line, 0, match); });
}

// Each with its newline, if it has one. A rank that never started has no file.
Result<Comparison::Lines> Comparison::lines_of(const std::string& path) const {
  Lines lines;
  std::error_code error;
  if (!fs::exists(path, error)) return lines;
  const std::string text = REPRISE_TRY(read_file(path));
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    std::string line = text.substr(at, end - at);
    if (is_ignored(line)) continue;
    for (const Pattern& mask : masks_) line = masked(*mask, line);
    lines.push_back(line + text.substr(end, 1));
  }
  return lines;
}

// A progress bar goes back to the start of its line, as often as time has passed.
Result<Comparison::Lines> Comparison::lines_of_stderr(const std::string& path) const {
  Lines lines = REPRISE_TRY(lines_of(path));
  std::erase_if(lines, [](const std::string& line) {
    const size_t at = line.find('\r');
    return at != std::string::npos && line.substr(at) != "\r\n";
  });
  for (std::string& line : lines) line = masked(*log_time_, line);
  return lines;
}

Result<Series> Comparison::take_series(const std::string& folder,
                                       std::vector<std::string>& names) const {
  std::vector<std::string> files;
  std::ranges::copy_if(names, std::back_inserter(files), [&](const std::string& name) {
    return is_event_file(fs::path(folder) / name);
  });
  for (const std::string& file : files)
    std::erase_if(names,
                  [&](const std::string& name) { return (file + "/").starts_with(name + "/"); });
  Series series = REPRISE_TRY(Series::read(folder, files));
  std::erase_if(series.by_tag, [&](const auto& each) { return is_ignored(each.first); });
  return series;
}

Result<std::vector<std::string>> Comparison::names_below(const std::string& folder) const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; at != end; at.increment(error)) {
    const fs::path name = at->path().lexically_relative(folder);
    const auto matches = [&](const std::string& glob) {
      return fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
             fnmatch(glob.c_str(), name.filename().c_str(), 0) == 0;
    };
    if (std::ranges::any_of(ignored_files_, matches)) {
      at.disable_recursion_pending();
    } else {
      names.push_back(name);
    }
  }
  if (error)
    return Error{"cannot list " + folder + ": " + error.message(),
                 "leave out what cannot be read with --ignore-file"};
  std::ranges::sort(names);
  return names;
}

Result<std::string> Comparison::in_file(const std::string& expected,
                                        const std::string& found) const {
  std::error_code error;
  const fs::file_type type = fs::symlink_status(expected, error).type();
  if (type != fs::symlink_status(found, error).type()) return std::string("is of another type");
  if (type == fs::file_type::symlink &&
      REPRISE_TRY(read_link(expected)) != REPRISE_TRY(read_link(found)))
    return std::string("leads elsewhere");
  if (type != fs::file_type::regular || REPRISE_TRY(have_same_bytes(expected, found)))
    return std::string();
  if (!REPRISE_TRY(is_text(expected)) || !REPRISE_TRY(is_text(found)))
    return std::string("has other bytes");
  const Lines wanted = REPRISE_TRY(lines_of(expected));
  return in_lines(wanted, REPRISE_TRY(lines_of(found)));
}

Result<std::string> Comparison::in_tree(const std::string& expected,
                                        const std::string& found) const {
  std::vector<std::string> wanted = REPRISE_TRY(names_below(expected));
  std::vector<std::string> got = REPRISE_TRY(names_below(found));
  const std::array series{take_series(expected, wanted), take_series(found, got)};
  for (const Result<Series>& each : series) {
    if (!each) return each.error().cause;
  }
  if (std::string how = series[0]->difference(*series[1]); !how.empty()) return how;
  for (const std::string& name : wanted) {
    if (!std::ranges::binary_search(got, name)) return fmt::format("the file {} is missing", name);
    const std::string how = REPRISE_TRY(in_file(fs::path(expected) / name, fs::path(found) / name));
    if (!how.empty()) return fmt::format("the file {} {}", name, how);
  }
  for (const std::string& name : got) {
    if (!std::ranges::binary_search(wanted, name)) return fmt::format("the file {} is extra", name);
  }
  return std::string();
}

// The last start that printed anything may leave lines out, but not the last, and may add none.
Result<std::string> Comparison::in_resumed_output(const RunFolder& expected, const RunFolder& found,
                                                  size_t starts, uint32_t rank) const {
  const Lines wanted = REPRISE_TRY(lines_of(JobPaths(expected.job()).stdout_file(rank)));
  Lines got = REPRISE_TRY(lines_of(JobPaths(found.job()).stdout_file(rank)));
  while (got.empty() && --starts > 0)
    got = REPRISE_TRY(lines_of(JobPaths(found.earlier_job(starts)).stdout_file(rank)));
  auto next = wanted.begin();
  for (const std::string& line : got) {
    next = std::find(next, wanted.end(), line);
    if (next == wanted.end()) return "has, once started again, an unexpected " + excerpt(line);
    ++next;
  }
  if (wanted.empty() || (!got.empty() && got.back() == wanted.back())) return std::string();
  return "ends before " + excerpt(wanted.back());
}

Result<std::string> Comparison::difference(const RunFolder& expected, const RunFolder& found,
                                           size_t starts) const {
  const JobPaths one(expected.job());
  const JobPaths other(found.job());
  const auto in_stream = [&](const std::string& wanted, const std::string& got,
                             decltype(&Comparison::lines_of) read) -> Result<std::string> {
    const Lines lines = REPRISE_TRY((this->*read)(wanted));
    return in_lines(lines, REPRISE_TRY((this->*read)(got)));
  };
  for (uint32_t rank = 0; rank < ranks_; ++rank) {
    std::string how =
        REPRISE_TRY(starts > 1 ? in_resumed_output(expected, found, starts, rank)
                               : in_stream(one.stdout_file(rank), other.stdout_file(rank),
                                           &Comparison::lines_of));
    if (!how.empty()) return fmt::format("rank {}'s stdout {}", rank, how);
    if (compares_stderr_)
      how = REPRISE_TRY(
          in_stream(one.stderr_file(rank), other.stderr_file(rank), &Comparison::lines_of_stderr));
    if (!how.empty()) return fmt::format("rank {}'s stderr {}", rank, how);
  }
  const std::string how = REPRISE_TRY(in_tree(expected.work(), found.work()));
  return how.empty() ? in_tree(expected.outside(), found.outside()) : how;
}

Result<bool> Comparison::sees_anything(const RunFolder& run) const {
  const JobPaths job(run.job());
  for (uint32_t rank = 0; rank < ranks_; ++rank) {
    if (!REPRISE_TRY(lines_of(job.stdout_file(rank))).empty()) return true;
    if (compares_stderr_ && !REPRISE_TRY(lines_of_stderr(job.stderr_file(rank))).empty())
      return true;
  }
  return !REPRISE_TRY(names_below(run.work())).empty() ||
         !REPRISE_TRY(names_below(run.outside())).empty();
}

}  // namespace reprise::cli::chaos
