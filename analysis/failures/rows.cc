#include "analysis/failures/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "analysis/failures/text.h"

namespace reprise::failures {
namespace {

constexpr std::string_view kFailureWords =
    "fail failed fails failure fault faulted faulty down remove removed removal preempt preempted "
    "preemption crash crashed lost offline error evicted eviction oom outage unhealthy dead died "
    "interrupted interruption broken";
constexpr std::string_view kRecoveryWords =
    "end ended up add added addition repair repaired recover recovered recovery restore restored "
    "resolve resolved clear cleared fixed online complete completed success successful succeeded "
    "ok "
    "healthy pass passed join joined resume resumed running pending finished done";
// They show that not every row need be a failure, and leave open which are.
constexpr std::string_view kDoubtfulWords =
    "start started begin stop stopped cancelled canceled info warning warn debug heartbeat "
    "checkpoint";
constexpr std::string_view kStartWords = "start started begin";
constexpr std::string_view kSubjectWords = "node job host server machine instance task run event";
constexpr std::string_view kStatusNames = "status state result outcome";
constexpr std::string_view kEventNames = "event type action kind transition phase level severity";

enum class Meaning : uint8_t { kFailure, kNoFailure, kDoubtful, kUnknown };

Meaning meaning_of(const Words& words) {
  constexpr size_t kMostWords = 4;  // More is prose.
  if (words.list().size() > kMostWords) return Meaning::kUnknown;
  const bool failure = words.any_of(kFailureWords);
  const bool recovery = words.any_of(kRecoveryWords);
  if (words.any_of("no not non without")) {
    return failure || recovery ? Meaning::kDoubtful : Meaning::kUnknown;
  }
  // "fault_end" is an end, but "repair failed" and "power up failure" are not.
  if (failure && recovery)
    return words.ends_in(kRecoveryWords) ? Meaning::kNoFailure : Meaning::kUnknown;
  if (failure) return words.ends_in("stop stopped") ? Meaning::kNoFailure : Meaning::kFailure;
  if (recovery) return Meaning::kNoFailure;
  return words.any_of(kDoubtfulWords) ? Meaning::kDoubtful : Meaning::kUnknown;
}

// Whether the value says nothing else: "node_up" and "fault_end", but not "front end".
bool is_plain(const Words& words) {
  return std::ranges::all_of(words.list(), [](const std::string& word) {
    return is_among(word, kRecoveryWords) || is_among(word, kFailureWords) ||
           is_among(word, kDoubtfulWords) || is_among(word, kSubjectWords);
  });
}

// What the values of one column say about its rows.
class Marks {
 public:
  Marks(const Table& table, size_t column)
      : table_(table), column_(column), name_(table.names[column]) {
    constexpr size_t kManyValues = 64;
    for (size_t row = 0; row < table.rows(); ++row) {
      const std::string_view value = table.cell(row, column);
      if (meanings_.contains(value)) continue;
      add(value);
      // Names of nodes, or prose.
      if (meanings_.size() == kManyValues && count(Meaning::kUnknown) * 2 > kManyValues &&
          !name_.ends_in(kStatusNames)) {
        return;
      }
    }
    doubt_other_phases();
    telling_ = judge();
  }

  // Whether the column tells failures from other events, rather than one kind from another.
  [[nodiscard]] bool telling() const { return telling_; }
  [[nodiscard]] size_t column() const { return column_; }
  [[nodiscard]] Meaning of(size_t row) const { return meanings_.at(table_.cell(row, column_)); }

 private:
  [[nodiscard]] size_t count(Meaning meaning) const {
    return counts_[static_cast<size_t>(meaning)];
  }

  void add(std::string_view value) {
    const Words words(value);
    Meaning meaning = meaning_of(words);
    const bool yes = is_among(value, "true yes y 1");
    bool plain = is_plain(words);
    if ((yes || is_among(value, "false no n 0")) && is_flag()) {
      meaning =
          yes == (meaning_of(name_) == Meaning::kFailure) ? Meaning::kFailure : Meaning::kNoFailure;
      plain = true;
    }
    meanings_.emplace(value, meaning);
    ++counts_[static_cast<size_t>(meaning)];
    if (plain && (meaning == Meaning::kNoFailure || meaning == Meaning::kDoubtful)) plain_ = true;
    // One half of a pair: the other values may be its other half, in words that are not known here.
    if (meaning == Meaning::kFailure && plain &&
        (words.ends_in(kStartWords) || words.all_of("down remove removed"))) {
      plain_ = true;
    }
  }

  // Beside "fault_start", "fault_over" is no failure merely for having that word.
  void doubt_other_phases() {
    const auto is_start = [](const auto& entry) {
      return entry.second == Meaning::kFailure && Words(entry.first).ends_in(kStartWords);
    };
    if (std::ranges::none_of(meanings_, is_start)) return;
    for (auto& entry : meanings_) {
      if (entry.second != Meaning::kFailure || is_start(entry)) continue;
      if (!Words(entry.first).ends_in(kFailureWords)) entry.second = Meaning::kDoubtful;
    }
  }

  [[nodiscard]] bool is_flag() const {
    return name_.all_of("is has failed failure fault crashed preempted") ||
           name_.all_of("is ok success succeeded healthy up");
  }

  [[nodiscard]] bool judge() const {
    const bool failures = count(Meaning::kFailure) > 0;
    const bool unknown = count(Meaning::kUnknown) > 0;
    const bool several = std::ranges::any_of(meanings_, [&](const auto& entry) {
      return !same_letters(entry.first, meanings_.begin()->first);
    });
    if (name_.ends_in(kStatusNames) && unknown && several) return true;
    if (name_.any_of("exit exitcode") && meanings_.contains("0")) return true;
    const bool named =
        name_.list().empty() || name_.any_of(kStatusNames) || name_.any_of(kEventNames);
    if (plain_) return named || failures || !unknown;
    return failures && count(Meaning::kNoFailure) > 0 && (named || !unknown);
  }

  const Table& table_;
  size_t column_;
  Words name_;
  std::unordered_map<std::string_view, Meaning> meanings_;
  std::array<size_t, 4> counts_{};
  bool plain_ = false;  // Some value plainly says that not every row need be a failure.
  bool telling_ = false;
};

// The different values that `rows` have in a column, in an order that the file's does not change.
std::string values_in(const Table& table, const Rows& rows, size_t column, std::string_view joint) {
  constexpr size_t kMostListed = 8;
  std::set<std::string> values;
  bool more = false;
  for (const size_t row : rows) {
    values.insert(lower(table.cell(row, column)));
    if (values.size() > kMostListed) more = true, values.erase(std::prev(values.end()));
  }
  std::string text;
  for (const std::string& value : values)
    text.append(text.empty() ? "" : joint).append(shown(value));
  return more ? text.append(joint).append("others") : text;
}

std::string where_remedy(const Table& table, size_t column) {
  return fmt::format("name each value that is a failure with --where {}=VALUE; the values are {}",
                     table.flag_name(column), values_in(table, table.all_rows(), column, ", "));
}

Error cut_short(const Table& table, size_t row, size_t column) {
  return {fmt::format("{} ends before {}", table.place(row), table.label(column)),
          "complete or remove the row"};
}

Result<Selection> select_marked(const Table& table, const Marks& marks) {
  const size_t column = marks.column();
  Selection selection;
  for (size_t row = 0; row < table.rows(); ++row) {
    const Meaning meaning = marks.of(row);
    if (meaning == Meaning::kFailure) selection.failures.push_back(row);
    if (meaning == Meaning::kFailure || meaning == Meaning::kNoFailure) continue;
    if (table.positional && !table.find(row, column)) return cut_short(table, row, column);
    return Error{fmt::format("{}: {} in {} may or may not be a failure", table.place(row),
                             shown(table.cell(row, column)), table.label(column)),
                 where_remedy(table, column)};
  }
  if (selection.failures.empty()) {
    return Error{fmt::format("no value in {} says that its row is a failure", table.label(column)),
                 where_remedy(table, column)};
  }
  selection.reading = fmt::format("{} is {}", table.label(column),
                                  values_in(table, selection.failures, column, " or "));
  return selection;
}

// --where has the last word, but one that picks a node also picks the node's repairs.
std::string remark_on(const Table& table, const Marks& marks, const Rows& failures) {
  Rows others = failures;
  std::erase_if(others, [&](size_t row) { return marks.of(row) != Meaning::kNoFailure; });
  if (others.empty()) return "";
  return fmt::format(", including {} where {} is {}", others.size(), table.label(marks.column()),
                     values_in(table, others, marks.column(), " or "));
}

// A row may have a time and still be no failure: the sum under a table, or a day that had none.
Status check_events(const Table& table, const Rows& rows) {
  for (size_t column = 0; column < table.columns(); ++column) {
    const Words name(table.names[column]);
    const bool counts = name.any_of("failures faults crashes preemptions outages count") &&
                        name.all_of(
                            "failure failures fault faults crashes preemptions outages "
                            "count n num number of");
    if (column != 0 && !counts) continue;
    for (const size_t row : rows) {
      const std::string_view cell = table.cell(row, column);
      if (counts ? cell != "0" : cell.size() > 12 || !Words(cell).all_of("total totals grand sum"))
        continue;
      return Error{fmt::format("{} is no failure: {} is {}", table.place(row), table.label(column),
                               shown(cell)),
                   "remove such rows, or name the failures with --where COLUMN=VALUE"};
    }
  }
  return {};
}

}  // namespace

Result<std::vector<Condition>> parse_conditions(const Table& table,
                                                const std::vector<std::string>& where) {
  std::vector<Condition> conditions;
  for (const std::string_view flag : where) {
    const size_t equals = flag.find('=');
    if (equals == flag.npos) {
      return Error{fmt::format("--where {} has no =", shown(flag)), "write --where COLUMN=VALUE"};
    }
    const size_t column = REPRISE_TRY(table.column_called(flag.substr(0, equals), "--where"));
    auto same = std::ranges::find(conditions, column, &Condition::column);
    if (same == conditions.end()) same = conditions.insert(same, {column});
    same->values.emplace_back(trim(flag.substr(equals + 1)));
  }
  return conditions;
}

Result<Selection> select_where(const Table& table, Rows rows,
                               const std::vector<Condition>& conditions) {
  std::string reading;
  for (const auto& [column, values] : conditions) {
    reading += fmt::format("{}{} is ", reading.empty() ? "" : " and ", table.label(column));
    for (const std::string& value : values) {
      reading += (&value == &values.front() ? "" : " or ") + shown(value);
    }
    Rows kept;
    for (const size_t row : rows) {
      const std::optional<std::string_view> cell = table.find(row, column);
      if (!cell && table.positional) return cut_short(table, row, column);
      const auto matches = [&](const auto& value) {
        return same_letters(cell.value_or(""), value);
      };
      if (std::ranges::any_of(values, matches)) kept.push_back(row);
    }
    if (kept.empty()) {
      return Error{"there is no row where " + reading,
                   "give --where one of " + values_in(table, rows, column, ", ")};
    }
    rows = std::move(kept);
  }
  return Selection{std::move(rows), reading};
}

Result<Selection> select_failures(const Table& table, const TimeColumn& time,
                                  const std::vector<Condition>& conditions) {
  Selection selection = REPRISE_TRY(select_where(table, table.all_rows(), conditions));
  std::optional<size_t> decided_by;
  for (size_t column = 0; column < table.columns(); ++column) {
    if (column == time.column || column == time.clock ||
        std::ranges::find(conditions, column, &Condition::column) != conditions.end()) {
      continue;
    }
    const Marks marks(table, column);
    if (!marks.telling()) continue;
    if (!conditions.empty()) {
      selection.reading += remark_on(table, marks, selection.failures);
      continue;
    }
    Selection marked = REPRISE_TRY(select_marked(table, marks));
    if (!decided_by) {
      selection = std::move(marked);
      decided_by = column;
    } else if (marked.failures != selection.failures) {
      return Error{fmt::format("{} and {} mark different rows as failures",
                               table.label(*decided_by), table.label(column)),
                   "name the failures with --where COLUMN=VALUE"};
    }
  }
  REPRISE_TRY(check_events(table, selection.failures));
  return selection;
}

}  // namespace reprise::failures
