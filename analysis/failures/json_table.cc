#include "analysis/failures/json_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "analysis/failures/text.h"

namespace reprise::failures {
namespace {

constexpr size_t kMostDepth = 64;
constexpr size_t kMostPathBytes = 1024;
constexpr std::string_view kListNames =
    "events failures faults jobs records rows items results data";

std::string_view skip_blanks_and_comments(std::string_view text) {
  for (text = trim(text); text.starts_with('#') || text.starts_with("//"); text = trim(text)) {
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
  }
  return text;
}

// Lets the parser take one value after another from the text.
class Source : public std::streambuf {
 public:
  explicit Source(std::string_view text) : counted_(text.data()) {
    char* begin = const_cast<char*>(text.data());  // A streambuf that is only read writes nothing.
    setg(begin, begin, begin + text.size());
  }

  // Moves to the next value, and gives its first character, or 0 at the end.
  char peek() {
    std::string_view rest = skip_blanks_and_comments({gptr(), egptr()});
    if (rest.starts_with(',')) rest = skip_blanks_and_comments(rest.substr(1));
    if (rest.empty()) return 0;
    gbump(static_cast<int>(rest.data() - gptr()));
    return rest[0];
  }

  size_t line() {
    for (; counted_ < gptr(); ++counted_) line_ += *counted_ == '\n' ? 1 : 0;
    return line_;
  }

 private:
  const char* counted_;
  size_t line_ = 1;
};

// Turns the parser's events into containers and scalars, each with its dotted path.
class Walker : public nlohmann::json::json_sax_t {
 public:
  explicit Walker(std::string_view text) : source_(text), stream_(&source_) {}

  char peek() { return source_.peek(); }
  size_t line() { return source_.line(); }
  Status walk_value() {
    path_.clear();
    if (nlohmann::json::sax_parse(stream_, this, nlohmann::json::input_format_t::json,
                                  /*strict=*/false, /*ignore_comments=*/true)) {
      return {};
    }
    return error_;
  }

  bool null() final { return scalar(""); }
  bool boolean(bool value) final { return scalar(value ? "true" : "false"); }
  bool number_integer(int64_t value) final { return scalar(std::to_string(value)); }
  bool number_unsigned(uint64_t value) final { return scalar(std::to_string(value)); }
  bool number_float(double, const std::string& text) final { return scalar(text); }
  bool string(std::string& text) final { return scalar(trim(text)); }
  bool binary(binary_t&) final { return true; }
  bool start_object(size_t) final { return push(false); }
  bool start_array(size_t) final { return push(true); }
  bool end_object() final { return pop(); }
  bool end_array() final { return pop(); }

  bool key(std::string& name) final {
    path_.resize(levels_.back().path_size);
    if (!path_.empty()) path_ += '.';
    path_ += trim(name);
    return path_.size() <= kMostPathBytes ||
           fail(fmt::format("the name {} is over {} bytes long", shown(path_), kMostPathBytes),
                "shorten it");
  }

  bool parse_error(size_t, const std::string& token, const nlohmann::json::exception& error) final {
    std::string_view reason = error.what();
    if (const size_t dash = reason.find(" - "); dash != reason.npos) reason.remove_prefix(dash + 3);
    const std::string_view last =
        std::string_view(token).substr(token.size() - std::min<size_t>(token.size(), 40));
    return fail(fmt::format("the JSON is broken at {}: {}", shown(last),
                            reason.substr(0, std::min<size_t>(reason.find(';'), 100))),
                "correct it, or export the log again");
  }

 protected:
  // `open` is called before the container counts in depth() and arrays(), `close` after.
  virtual bool open(bool array) = 0;
  virtual bool scalar(std::string_view text) = 0;
  virtual void close() {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] size_t depth() const { return levels_.size(); }
  [[nodiscard]] size_t arrays() const { return arrays_; }
  [[nodiscard]] bool in_array() const { return !levels_.empty() && levels_.back().array; }

  bool fail(std::string_view cause, std::string remedy) {
    error_ = {fmt::format("line {}: {}", line(), cause), std::move(remedy)};
    return false;
  }

 private:
  struct Level {
    size_t path_size;
    bool array;
  };

  bool push(bool array) {
    if (depth() == kMostDepth) {
      return fail(fmt::format("the JSON is nested over {} deep", kMostDepth), "flatten the events");
    }
    if (!open(array)) return false;
    levels_.push_back({path_.size(), array});
    arrays_ += array ? 1 : 0;
    return true;
  }

  bool pop() {
    path_.resize(levels_.back().path_size);
    arrays_ -= levels_.back().array ? 1 : 0;
    levels_.pop_back();
    close();
    return true;
  }

  Source source_;
  std::istream stream_;
  std::string path_;
  std::vector<Level> levels_;
  size_t arrays_ = 0;
  Error error_;
};

// The outermost arrays of an object that have elements.
class ArrayFinder : public Walker {
 public:
  struct Array {
    std::string path;
    bool of_objects;

    [[nodiscard]] bool named_as_list() const { return Words(path).ends_in(kListNames); }
  };

  using Walker::Walker;
  std::vector<Array> found;

 private:
  bool element(bool object) {
    if (arrays() == 1 && in_array() && (found.empty() || found.back().path != path())) {
      found.push_back({path(), object});
    }
    return true;
  }
  bool open(bool array) override { return element(!array); }
  bool scalar(std::string_view) override { return element(false); }
};

class RowCollector : public Walker {
 public:
  // The rows are the elements of the array at `list` or, without one, the outermost values.
  RowCollector(std::string_view text, std::optional<std::string> list)
      : Walker(text), list_(std::move(list)) {
    if (list_) table_.place_noun = "element";
  }

  Result<Table> collect() {
    for (bool first = true; const char next = peek(); first = false) {
      if (!first && (next != (list_ ? '[' : '{') || has_plain_rows_)) {
        return Error{fmt::format("line {}: what follows is not JSON of the same form", line()),
                     "give one array, or one object on each line"};
      }
      REPRISE_TRY(walk_value());
    }
    return std::move(table_);
  }

 private:
  [[nodiscard]] bool at_row() const {
    return list_ ? arrays() == 1 && in_array() && path() == *list_ : depth() == 0;
  }

  void begin_row() {
    table_.add_row(list_ ? table_.rows() + 1 : line());
    position_ = 0;
  }

  bool open(bool array) override {
    if (!row_depth_ && at_row()) {
      begin_row();
      row_depth_ = depth();
      row_arrays_ = arrays();
      row_is_array_ = array;
      prefix_size_ = path().empty() ? 0 : path().size() + 1;
    } else if (row_depth_ && row_is_array_ && depth() == *row_depth_ + 1) {
      ++position_;
    }
    return true;
  }

  void close() override {
    if (!row_depth_) return;
    if (listed_ && arrays() == row_arrays_) {
      table_.add_cell(listed_->first, listed_->second);
      listed_.reset();
    }
    if (depth() == *row_depth_) row_depth_.reset();
  }

  bool scalar(std::string_view text) override {
    if (!row_depth_) {
      if (!at_row()) return true;
      begin_row();
      has_plain_rows_ = true;
      return add_by_position(text);
    }
    if (row_is_array_) return depth() > *row_depth_ + 1 || add_by_position(text);
    const size_t nesting = arrays() - row_arrays_;
    if (nesting > 1 || (nesting == 1 && !in_array())) return true;
    if (listed_) {  // An array of scalars is one cell.
      listed_->second.append(",").append(text);
      return true;
    }
    const std::optional<size_t> column = column_of(std::string_view(path()).substr(prefix_size_));
    if (!column) return false;
    if (nesting == 1) listed_.emplace(*column, text);
    if (nesting == 0) table_.add_cell(*column, text);
    return true;
  }

  bool add_by_position(std::string_view text) {
    if (position_ >= kMostColumns) return too_many_fields();
    table_.add_cell(position_++, text);
    return true;
  }

  std::optional<size_t> column_of(std::string_view name) {
    const auto [entry, added] = columns_.try_emplace(lower(name), Column{table_.columns()});
    if (added) table_.names.emplace_back(name);
    if (table_.columns() > kMostColumns) return too_many_fields(), std::nullopt;
    if (std::exchange(entry->second.last_row, table_.rows()) == table_.rows()) {
      fail(fmt::format("an event has the field {} twice", shown(name)), "remove or rename one");
      return std::nullopt;
    }
    return entry->second.index;
  }

  bool too_many_fields() {
    return fail(fmt::format("the events have over {} different fields", kMostColumns),
                "give an array with one object for each event");
  }

  struct Column {
    size_t index;
    size_t last_row = 0;
  };

  std::optional<std::string> list_;
  Table table_;
  std::unordered_map<std::string, Column> columns_;
  bool has_plain_rows_ = false;
  // Of the row that is open.
  std::optional<size_t> row_depth_;
  size_t row_arrays_ = 0;
  size_t prefix_size_ = 0;
  size_t position_ = 0;
  bool row_is_array_ = false;
  std::optional<std::pair<size_t, std::string>> listed_;
};

// The path of the array of events in a text that starts with an object. None if objects are events.
Result<std::optional<std::string>> wrapped_list(std::string_view text) {
  using Array = ArrayFinder::Array;
  ArrayFinder finder(text);
  finder.peek();
  REPRISE_TRY(finder.walk_value());
  std::vector<Array>& found = finder.found;
  const auto is_list = [](const Array& a) { return a.of_objects && a.named_as_list(); };
  const bool has_list = std::ranges::any_of(found, is_list);
  if (finder.peek() != 0) {
    if (!has_list) return std::optional<std::string>();
    return Error{
        fmt::format("line {}: more follows the object that wraps the events", finder.line()),
        "join the events in one array"};
  }
  if (has_list) std::erase_if(found, std::not_fn(is_list));
  if (found.empty()) return std::optional<std::string>();
  if (found.size() == 1) return std::optional(found[0].path);
  return Error{fmt::format("the events may be in the array {} or in {}", shown(found[0].path),
                           shown(found[1].path)),
               "give one array, with one element for each event"};
}

}  // namespace

bool looks_like_json(std::string_view text) {
  text = skip_blanks_and_comments(text);
  return text.starts_with('{') || text.starts_with('[');
}

Result<Table> table_from_json(std::string_view text) {
  if (skip_blanks_and_comments(text).starts_with('[')) return RowCollector(text, "").collect();
  return RowCollector(text, REPRISE_TRY(wrapped_list(text))).collect();
}

}  // namespace reprise::failures
