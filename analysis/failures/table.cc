#include "analysis/failures/table.h"

#include <fmt/core.h>

#include <charconv>
#include <numeric>

#include "analysis/failures/text.h"

namespace reprise::failures {

void Table::add_row(size_t place) {
  rows_.push_back({static_cast<uint32_t>(place), static_cast<uint32_t>(cells_.size())});
}

void Table::add_cell(size_t column, std::string_view text) {
  if (column >= names.size()) names.resize(column + 1);
  text_ += text;
  cells_.push_back({static_cast<uint32_t>(column), static_cast<uint32_t>(text_.size())});
}

Rows Table::all_rows() const {
  Rows all(rows());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::optional<std::string_view> Table::find(size_t row, size_t column) const {
  const size_t first = rows_[row].first_cell;
  const size_t end = row + 1 < rows_.size() ? rows_[row + 1].first_cell : cells_.size();
  size_t at = first + column;
  if (at >= end || cells_[at].column != column) {
    for (at = first; at < end && cells_[at].column != column;) ++at;
    if (at == end) return std::nullopt;
  }
  const size_t begin = at == 0 ? 0 : cells_[at - 1].end;
  return std::string_view(text_).substr(begin, cells_[at].end - begin);
}

std::string Table::place(size_t row) const {
  return fmt::format("{} {}", place_noun, rows_[row].place);
}

std::string Table::label(size_t column) const { return "column " + list({column}); }

std::string Table::list(const std::vector<size_t>& columns) const {
  constexpr size_t kMostListed = 12;
  std::string text;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (i == kMostListed) return text + ", ...";
    if (i > 0) text += ", ";
    text += names[columns[i]].empty() ? std::to_string(columns[i] + 1) : shown(names[columns[i]]);
  }
  return text;
}

std::string Table::list() const {
  std::vector<size_t> all(columns());
  std::iota(all.begin(), all.end(), 0);
  return list(all);
}

std::string Table::flag_name(size_t column) const {
  const std::string& name = names[column];
  const bool plain = !name.empty() && name.find_first_of(" =()[]$'\"#\n") == std::string::npos;
  return plain ? name : std::to_string(column + 1);
}

Result<size_t> Table::column_called(std::string_view name, std::string_view flag) const {
  name = trim(name);
  std::vector<size_t> exact;
  std::vector<size_t> alike;  // "Event Time" for event_time.
  const std::string letters = Words(name).joined();
  for (size_t column = 0; column < columns(); ++column) {
    if (!name.empty() && same_letters(names[column], name)) exact.push_back(column);
    if (!letters.empty() && Words(names[column]).joined() == letters) alike.push_back(column);
  }
  const std::vector<size_t>& found = exact.empty() ? alike : exact;
  if (found.size() == 1) return found[0];
  if (found.size() > 1) {
    return Error{fmt::format("columns {} and {} are both called {}", found[0] + 1, found[1] + 1,
                             shown(name)),
                 fmt::format("give {} the column's number", flag)};
  }
  size_t number = 0;
  const char* end = std::from_chars(name.begin(), name.end(), number).ptr;
  if (end == name.end() && number >= 1 && number <= columns()) return number - 1;
  return Error{fmt::format("there is no column {}", shown(name)),
               fmt::format("give {} one of {}", flag, list())};
}

}  // namespace reprise::failures
