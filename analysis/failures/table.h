// The events of a log as rows of text, whatever its format was. Only cells that exist take memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace reprise::failures {

inline constexpr size_t kMostColumns = 4096;

using Rows = std::vector<uint32_t>;

class Table {
 public:
  // One for each column; empty where the log gives none.
  std::vector<std::string> names;
  std::string_view place_noun = "line";  // What the numbers given to add_row count.
  bool positional = false;               // A row that lacks a cell was cut short.
  bool point_may_group = false;          // As between semicolons, where 1.234 may be 1234.

  void add_row(size_t place);
  void add_cell(size_t column, std::string_view text);  // To the last row.

  [[nodiscard]] size_t rows() const { return rows_.size(); }
  [[nodiscard]] size_t columns() const { return names.size(); }
  [[nodiscard]] Rows all_rows() const;
  [[nodiscard]] std::optional<std::string_view> find(size_t row, size_t column) const;
  [[nodiscard]] std::string_view cell(size_t row, size_t column) const {
    return find(row, column).value_or("");
  }

  // For messages: `line 7`; `column "time"` or `column 2`; `"time", "node"`; `time` or `2`.
  [[nodiscard]] std::string place(size_t row) const;
  [[nodiscard]] std::string label(size_t column) const;
  [[nodiscard]] std::string list(const std::vector<size_t>& columns) const;
  [[nodiscard]] std::string list() const;
  [[nodiscard]] std::string flag_name(size_t column) const;

  // The column that the user means, by its name or its number from 1, in the value of `flag`.
  [[nodiscard]] Result<size_t> column_called(std::string_view name, std::string_view flag) const;

 private:
  struct Row {
    uint32_t place;
    uint32_t first_cell;
  };
  struct Cell {
    uint32_t column;
    uint32_t end;  // In text_, which kMostTraceBytes keeps below 4 GiB.
  };

  std::string text_;
  std::vector<Row> rows_;
  std::vector<Cell> cells_;
};

}  // namespace reprise::failures
