#include "analysis/failures/records.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/failures/dates.h"
#include "analysis/failures/table.h"
#include "analysis/failures/text.h"

namespace reprise::failures {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::string_view take_line(std::string_view& text) {
  std::string_view line(text.begin(),
                        std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  for (const std::string_view end : {"\r\r\n", "\r\n", "\n", "\r"}) {
    if (!text.starts_with(end)) continue;
    text.remove_prefix(end.size());
    break;
  }
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

bool is_rule(std::string_view line) {
  return line.find_first_not_of("-=+|: \t") == kNone &&
         (line.find("---") != kNone || line.find("===") != kNone);
}

bool is_comment(std::string_view line) {
  if (!line.starts_with('#')) return line.starts_with("//");
  // A spreadsheet writes #N/A for a value that it lacks, and #### for one that does not fit.
  const size_t size = std::min(line.find_first_of(",;|\t"), line.size());
  const bool overflow = size > 3 && size < line.size() && line.find_first_not_of('#') == size;
  return !overflow && !is_placeholder(line.substr(0, size));
}

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
}

// The size of the longest run of words at the start of `line` that is a date, or else of one word.
size_t date_or_word_size(std::string_view line) {
  constexpr int kMostWords = 7;  // Fri, 1 Mar 2024 1:00 PM +0100
  size_t end = std::min(line.find(' '), line.size());
  size_t size = end;
  for (int words = 2; words <= kMostWords; ++words) {
    const size_t next = line.find_first_not_of(' ', end);
    if (next == kNone) break;
    end = std::min(line.find(' ', next), line.size());
    const std::optional<Stamp> stamp = parse_stamp(line.substr(0, end));
    if (!stamp || !stamp->zone_name.empty() || stamp->date == Stamp::Date::kNone) continue;
    if (stamp->clock_seconds || stamp->date != Stamp::Date::kNoYear) size = end;
  }
  return size;
}

}  // namespace

std::vector<size_t> ruled_starts(std::string_view text) {
  constexpr int kMostLines = 100;
  for (int count = 0; count < kMostLines; ++count) {
    const std::string_view line = take_line(text);
    if (!is_rule(line) || line.find_first_not_of("- ") != kNone) continue;
    std::vector<size_t> starts;
    for (size_t at = line.find('-'); at != kNone; at = line.find('-', line.find(' ', at))) {
      starts.push_back(starts.empty() ? 0 : at);
    }
    if (starts.size() > 1 && starts.size() <= kMostColumns) return starts;
  }
  return {};
}

Result<bool> RecordReader::next(Record& record) {
  while (!rest_.empty()) {
    std::string_view line = take_line(rest_);
    record.line = ++line_;
    record.text = trim(line);
    record.fields.clear();
    if (record.text.empty() || is_rule(line)) continue;
    record.comment = is_comment(record.text);
    if (record.comment) {
      line = record.text.substr(record.text[0] == '#' ? 1 : 2);
      // A quote in a comment must not reach into the lines below.
      if (!RecordReader({}, dialect_).split(line, record)) record.fields.clear();
      return true;
    }
    REPRISE_TRY(split(line, record));
    if (!std::ranges::all_of(record.fields, &std::string::empty)) return true;
  }
  return false;
}

size_t RecordReader::field_size(std::string_view line) const {
  switch (dialect_.kind) {
    case Dialect::Kind::kSeparator:
      return std::min(line.find(dialect_.separator), line.size());
    case Dialect::Kind::kWideSpaces:
      return std::min(line.find("  "), line.size());
    case Dialect::Kind::kDateSpaces:
      return date_or_word_size(line);
    case Dialect::Kind::kSpaces:
      return std::min(line.find(' '), line.size());
    default:
      return line.size();
  }
}

Status RecordReader::split(std::string_view line, Record& record) {
  if (dialect_.kind == Dialect::Kind::kFixed) return split_fixed(line, record);
  while (record.fields.size() < kMostColumns) {
    skip_spaces(line);
    if (line.empty() && dialect_.spaced()) return {};
    const bool quoted = line.starts_with('"') && REPRISE_TRY(take_quoted(line, record));
    if (!quoted) {
      const size_t size = field_size(line);
      std::string_view field = trim(line.substr(0, size));
      if (field.size() > 1 && field.front() == '\'' && field.back() == '\'') {
        field = field.substr(1, field.size() - 2);
      }
      record.fields.emplace_back(field);
      line.remove_prefix(size);
    }
    if (line.empty()) return {};
    if (!dialect_.spaced()) line.remove_prefix(1);
  }
  return Error{fmt::format("line {} has over {} fields", record.line, kMostColumns),
               "put each event on a line of its own"};
}

// False if the quotes are only a part of the field, as in `"big" job`.
Result<bool> RecordReader::take_quoted(std::string_view& line, Record& record) {
  std::string field;
  std::string_view left = line.substr(1);
  std::string_view below = rest_;
  size_t more_lines = 0;
  bool closed = false;
  while (!closed) {
    const size_t quote = left.find('"');
    field += left.substr(0, quote);
    if (quote == kNone) {
      if (below.empty()) break;
      field += '\n';
      left = take_line(below);
      ++more_lines;
      continue;
    }
    left.remove_prefix(quote + 1);
    closed = !left.starts_with('"');
    if (!closed) field += '"', left.remove_prefix(1);
  }
  const size_t trailing =
      dialect_.spaced() ? std::min(left.find(' '), left.size()) : field_size(left);
  if (closed && trim(left.substr(0, trailing)).empty()) {
    record.fields.emplace_back(trim(field));
    line = left.substr(trailing);
    rest_ = below;
    line_ += more_lines;
    return true;
  }
  if (closed && more_lines == 0) return false;
  return Error{fmt::format("line {}: the quote of {} is not closed", record.line, shown(line)),
               "close it, and double any quote within the field"};
}

Status RecordReader::split_fixed(std::string_view line, Record& record) const {
  const std::vector<size_t>& starts = dialect_.starts;
  for (size_t i = 0; i < starts.size() && starts[i] < line.size(); ++i) {
    if (i > 0 && line[starts[i] - 1] != ' ') {
      return Error{fmt::format("line {}: {} does not line up with the dashes under the header",
                               record.line, shown(record.text)),
                   "align it, or separate the fields, as sacct -P does"};
    }
    const size_t size = i + 1 < starts.size() ? starts[i + 1] - starts[i] : kNone;
    record.fields.emplace_back(trim(line.substr(starts[i], size)));
  }
  record.fields.resize(starts.size());
  return {};
}

}  // namespace reprise::failures
