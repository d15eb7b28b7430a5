#include "analysis/failures/delimited.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

#include "analysis/failures/columns.h"
#include "analysis/failures/dates.h"
#include "analysis/failures/records.h"
#include "analysis/failures/text.h"

namespace reprise::failures {
namespace {

using Kind = Dialect::Kind;

// What the top of the text looks like in one dialect.
struct Layout {
  Dialect dialect;
  size_t anchor = 0;  // The column that tells rows from titles: it has the most dates or numbers.
  bool dated = false;
  size_t anchored = 0;  // Records that have a value there.
  size_t width = 0;     // Of most of those.
  std::optional<Record> header;
  std::vector<std::string_view> titles;
  size_t first_line = 1;  // From which all are rows.

  [[nodiscard]] bool has_value(const Record& record) const {
    if (anchor >= record.fields.size()) return false;
    const CellKind kind = kind_of(record.fields[anchor]);
    return dated ? is_date(kind) : kind == CellKind::kNumber;
  }
};

size_t filled(const Record& record) {
  return record.fields.size() - std::ranges::count_if(record.fields, &std::string::empty);
}

// Whether it is a value, perhaps a broken one, or stands in for one.
bool resembles_value(std::string_view field) {
  if (field.empty()) return false;
  const auto digits = static_cast<size_t>(std::ranges::count_if(field, is_digit));
  return kind_of(field) != CellKind::kText || (is_digit(field[0]) && digits * 2 >= field.size()) ||
         is_placeholder(field);
}

bool names_time(const Record& record) { return std::ranges::any_of(record.fields, speaks_of_time); }

std::vector<Record> sample_of(std::string_view text, const Dialect& dialect) {
  constexpr size_t kRecords = 200;
  constexpr size_t kMostErrors = 20;
  std::vector<Record> sample;
  RecordReader reader(text, dialect);
  for (size_t records = 0, errors = 0; records < kRecords && errors < kMostErrors;) {
    Record record;
    const Result<bool> more = reader.next(record);
    if (more && !*more) break;
    if (!more) {
      ++errors;
      record.fields = {std::string(record.text)};
    }
    if (!record.comment) ++records;
    // Of a run of comments only the last can be the header.
    if (record.comment && !sample.empty() && sample.back().comment) sample.pop_back();
    sample.push_back(std::move(record));
  }
  return sample;
}

size_t commonest(const std::map<size_t, size_t>& counts) {
  if (counts.empty()) return 0;
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

void find_anchor(std::span<const Record> sample, Layout& layout) {
  std::map<size_t, size_t> dates;
  std::map<size_t, size_t> numbers;
  for (const Record& record : sample) {
    for (size_t i = 0; i < record.fields.size() && !record.comment; ++i) {
      const CellKind kind = kind_of(record.fields[i]);
      if (is_date(kind)) ++dates[i];
      if (kind == CellKind::kNumber) ++numbers[i];
    }
  }
  const size_t date_column = commonest(dates);
  const size_t number_column = commonest(numbers);
  layout.dated = dates[date_column] * 2 > numbers[number_column];
  layout.anchor = layout.dated ? date_column : number_column;
  layout.anchored = (layout.dated ? dates : numbers)[layout.anchor];
  std::map<size_t, size_t> widths;
  for (const Record& record : sample) {
    if (record.comment || (layout.anchored > 0 && !layout.has_value(record))) continue;
    ++widths[record.fields.size()];
  }
  // One field does not win a tie: the dialect of a single column is tried anyway.
  if (widths.size() > 1 && widths.contains(1)) --widths[1];
  layout.width = commonest(widths);
}

bool may_be_header(const Record& record, const Layout& layout, std::span<const Record> rows) {
  if (std::ranges::any_of(record.fields, resembles_value)) return false;
  if (record.comment) return record.fields.size() == layout.width && names_time(record);
  if (filled(record) < std::min<size_t>(layout.width, 2) && !names_time(record)) return false;
  if (names_time(record)) return record.fields.size() >= std::min<size_t>(layout.width, 2);
  // A row whose time is broken shares its other values with the rows below.
  return std::ranges::none_of(rows, [&](const Record& row) {
    if (!layout.has_value(row)) return false;
    for (size_t i = 0; i < std::min(row.fields.size(), record.fields.size()); ++i) {
      if (!row.fields[i].empty() && row.fields[i] == record.fields[i]) return true;
    }
    return false;
  });
}

void find_header(std::span<const Record> sample, Layout& layout) {
  const auto is_row = [&](const Record& r) { return !r.comment && layout.has_value(r); };
  auto first_row = std::ranges::find_if(sample, is_row);
  // The date of an export, alone above a header, is a title.
  while (first_row != sample.end() && filled(*first_row) == 1 && layout.width > 1) {
    const auto next = std::find_if(first_row + 1, sample.end(), is_row);
    if (std::none_of(first_row + 1, next,
                     [](const Record& r) { return !r.comment && names_time(r); }))
      break;
    first_row = next;
  }
  const std::span<const Record> top(sample.begin(), first_row);
  std::tuple<bool, bool, size_t> best;
  for (const Record& record : top) {
    if (!may_be_header(record, layout, {first_row, sample.end()})) continue;
    const std::tuple rank{names_time(record), !record.comment,
                          std::min(filled(record), layout.width)};
    if (record.comment && layout.header && !layout.header->comment) continue;
    if (rank > best || (rank == best && (names_time(record) || layout.width == 1))) {
      best = rank;
      layout.header = record;
    }
    if (layout.anchored == 0 && names_time(record)) break;
  }
  for (const Record& record : top) {
    const bool may_be_row =
        !record.comment && ((record.fields.size() >= layout.width && filled(record) > 1) ||
                            std::ranges::any_of(record.fields, resembles_value));
    if (layout.header ? record.line > layout.header->line : may_be_row) break;
    layout.first_line = record.line + 1;
    if (!record.comment) layout.titles.push_back(record.text);
  }
}

// In the order of preference: a tab or semicolon is less likely than a comma to be in a value.
std::vector<Layout> possible_layouts(std::string_view text) {
  std::vector<Dialect> dialects;
  if (std::vector<size_t> starts = ruled_starts(text); !starts.empty()) {
    dialects.push_back({.kind = Kind::kFixed, .starts = std::move(starts)});
  }
  for (const char separator : {'\t', ';', '|', ','})
    dialects.push_back({Kind::kSeparator, separator});
  for (const Kind kind : {Kind::kSingle, Kind::kWideSpaces, Kind::kDateSpaces, Kind::kSpaces}) {
    dialects.push_back({kind});
  }
  std::vector<Layout> layouts;
  for (const Dialect& dialect : dialects) {
    Layout layout{dialect};
    const std::vector<Record> sample = sample_of(text, dialect);
    find_anchor(sample, layout);
    if (layout.width < 2 && dialect.kind != Kind::kSingle) continue;
    find_header(sample, layout);
    layouts.push_back(std::move(layout));
  }
  return layouts;
}

Layout choose_layout(std::string_view text) {
  std::vector<Layout> layouts = possible_layouts(text);
  const size_t most = std::ranges::max_element(layouts, {}, &Layout::anchored)->anchored;
  const auto rank = [&](const Layout& layout) {
    const bool separated = layout.dialect.kind <= Kind::kSeparator;
    const bool fits = layout.header && layout.header->fields.size() == layout.width;
    const bool named = layout.header && names_time(*layout.header);
    const bool anchored = layout.anchored * 2 > most;
    // Spaces find a date in "2024-03-01 12:00,gpu" too, and would lose the time of day. And
    // without a header, "5 101" is two fields rather than a number with its thousands apart.
    return std::tuple{anchored || (separated && fits && named),
                      separated && fits && named,
                      layout.dated,
                      layout.dated && !layout.dialect.spaced(),
                      fits && named,
                      fits,
                      layout.dated || layout.dialect.kind != Kind::kSingle};
  };
  return std::move(*std::ranges::max_element(layouts, {}, rank));
}

// Whether the record is a row, rather than a comment or the top of another file.
Result<bool> is_row(const Record& record, const Layout& layout) {
  if (record.comment) {
    const bool numbered = record.text.size() > 1 && is_digit(record.text[1]) && layout.anchor > 0;
    if (!numbered || record.fields.size() != layout.width || !layout.has_value(record))
      return false;
    return Error{
        fmt::format("line {}: {} may be a row or a comment", record.line, shown(record.text)),
        "remove the #, or put a space after it"};
  }
  if (std::ranges::find(layout.titles, record.text) != layout.titles.end()) return false;
  if (!layout.header) return true;
  const std::vector<std::string>& names = layout.header->fields;
  const std::vector<std::string>& fields = record.fields;
  if (std::ranges::equal(fields, names, same_letters)) return false;
  if (names.size() <= 64 && std::ranges::is_permutation(fields, names, same_letters)) {
    return Error{fmt::format("line {} repeats the header in another order", record.line),
                 "give all parts of the file the same columns"};
  }
  return true;
}

// A field too many, or one too few between spaces, shifts values into other columns.
Status check_width(const Record& record, const Layout& layout) {
  if (!layout.header && layout.dialect.spaced()) return {};
  const size_t width = layout.header ? layout.header->fields.size() : layout.width;
  size_t size = record.fields.size();
  while (size > width && record.fields[size - 1].empty()) --size;
  if (size == width || (size < width && !layout.dialect.spaced())) return {};
  return Error{fmt::format("line {}: {} has {} fields, but {} {}", record.line, shown(record.text),
                           size, layout.header ? "the header has" : "other rows have", width),
               "put quotes around values that are empty or hold the separator"};
}

}  // namespace

Result<Table> table_from_delimited(std::string_view text) {
  const Layout layout = choose_layout(text);
  Table table;
  table.positional = true;
  table.point_may_group = layout.dialect.separator == ';';
  if (layout.header) table.names = layout.header->fields;
  RecordReader reader(text, layout.dialect);
  for (Record record;;) {
    const Result<bool> more = reader.next(record);
    if (more && !*more) return table;
    if (record.line < layout.first_line) continue;
    if (!more) return more.error();
    if (!REPRISE_TRY(is_row(record, layout))) continue;
    REPRISE_TRY(check_width(record, layout));
    table.add_row(record.line);
    for (size_t i = 0; i < record.fields.size(); ++i) {
      if (i < table.columns() || !layout.header) table.add_cell(i, record.fields[i]);
    }
  }
}

}  // namespace reprise::failures
