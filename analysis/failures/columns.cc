#include "analysis/failures/columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "analysis/failures/dates.h"
#include "analysis/failures/numbers.h"
#include "analysis/failures/text.h"

namespace reprise::failures {
namespace {

constexpr std::string_view kTimeWords =
    "time times timestamp timestamps ts t date dates datetime epoch unixtime eventtime when";
constexpr std::string_view kUnitWords =
    "ns us ms sec secs second seconds minute minutes hour hours "
    "day days milliseconds microseconds nanoseconds";
constexpr std::string_view kDurationWords =
    "duration elapsed downtime uptime runtime walltime cputime timelimit ttr ttf tbf mttr mttf "
    "mtbf "
    "between interval interarrival latency limit delta gap to last previous prev run wall cpu wait "
    "lost total spent taken";
constexpr std::string_view kGapWords = "ttf tbf between interval interarrival delta gap";
constexpr std::string_view kRepairWords =
    "repair repaired recovery recovered resolved resolution restored fixed cleared closed up";
constexpr std::string_view kFailureWords = "fail failed failure fault crash crashed down outage";
constexpr std::string_view kEndWords = "end ended stop finish finished until";

struct Candidate {
  size_t column;
  Words name;
  CellKind kind = CellKind::kEmpty;  // Of most cells that hold something.
  bool unix_times = true;

  [[nodiscard]] bool unnamed() const { return name.list().empty(); }
  [[nodiscard]] bool is_duration() const {
    // "Repair time" and "down time" are lengths unless they hold dates.
    return !is_date(kind) && !(kind == CellKind::kNumber && unix_times) &&
           (name.any_of(kDurationWords) || name.any_of("repair recovery") ||
            name.joined().starts_with("downtime"));
  }
};

Candidate survey(const Table& table, size_t column) {
  constexpr size_t kSample = 1000;
  Candidate candidate{column, Words(table.names[column])};
  std::array<size_t, 6> counts{};
  for (size_t row = 0; row < table.rows(); row += table.rows() / kSample + 1) {
    const std::string_view cell = table.cell(row, column);
    const CellKind kind = kind_of(cell);
    // "Unknown" and "n/a" stand in for values, and say nothing of their kind.
    if (kind == CellKind::kEmpty || is_placeholder(cell)) continue;
    ++counts[static_cast<size_t>(kind)];
    if (kind == CellKind::kNumber && !unix_unit(parse_number(cell).with_point.value_or(1e9L))) {
      candidate.unix_times = false;
    }
  }
  size_t& days = counts[static_cast<size_t>(CellKind::kDay)];
  size_t& instants = counts[static_cast<size_t>(CellKind::kInstant)];
  if (instants > 0) instants += std::exchange(days, 0);
  for (size_t kind = 1, most = 1; kind < counts.size(); ++kind) {
    if (counts[kind] < most) continue;
    most = counts[kind];
    candidate.kind = static_cast<CellKind>(kind);
  }
  return candidate;
}

bool is_named_as_time(const Words& name) {
  if (name.any_of("zone id count")) return false;
  return name.any_of(kTimeWords) || name.ends_in("at") || name.all_of(kUnitWords) ||
         (name.any_of(kUnitWords) && name.any_of("since offset start event failure fault"));
}

bool is_likely(const Candidate& candidate) {
  if (is_date(candidate.kind)) return true;
  if (candidate.is_duration() || candidate.kind == CellKind::kClock) return false;
  if (candidate.kind == CellKind::kNumber) {
    return is_named_as_time(candidate.name) ||
           (candidate.unix_times && candidate.name.any_of("start started end ended created"));
  }
  // It is better to say what is wrong with this column than to take another.
  return candidate.kind == CellKind::kText && candidate.name.all_of(kTimeWords);
}

// For want of a likely column.
bool is_possible(const Candidate& candidate, size_t columns) {
  if (candidate.is_duration()) return false;
  if (columns == 1 || is_named_as_time(candidate.name)) return true;
  return candidate.kind == CellKind::kNumber && candidate.unnamed();
}

// Keeps those that are `preferred`, if there are any.
void narrow(std::vector<Candidate>& candidates, auto preferred) {
  if (std::ranges::any_of(candidates, preferred)) std::erase_if(candidates, std::not_fn(preferred));
}

// The only column of times may still not say when the failure was.
Status check_whole_time(const Table& table, const std::vector<Candidate>& all,
                        const Candidate& only) {
  const auto has = [&](std::string_view words) {
    return std::ranges::any_of(all, [&](const Candidate& c) { return c.name.any_of(words); });
  };
  if (only.name.all_of("day hour minute second") && has("month")) {
    return Error{fmt::format("{} holds only a part of the date", table.label(only.column)),
                 "join the parts in one column"};
  }
  if (only.name.any_of("start started submit submitted") && !only.name.any_of(kFailureWords) &&
      has("job jobid elapsed runtime walltime")) {
    return Error{
        fmt::format("{} may say when a job began, not when it failed", table.label(only.column)),
        "add a column with the end, or take this one with --time-column"};
  }
  return {};
}

Result<size_t> find_column(const Table& table, const std::vector<Candidate>& all) {
  std::vector<Candidate> found = all;
  std::erase_if(found, std::not_fn(is_likely));
  if (found.empty()) {
    found = all;
    std::erase_if(found, [&](const Candidate& c) { return !is_possible(c, all.size()); });
  }
  narrow(found, [](const Candidate& c) { return !c.name.any_of(kRepairWords); });
  // A plain start and end stay both: an outage fails at the one and a job at the other.
  narrow(found, [](const Candidate& c) {
    return c.name.any_of(kFailureWords) && !c.name.any_of(kEndWords);
  });
  if (found.size() == 1) {
    REPRISE_TRY(check_whole_time(table, all, found[0]));
    return found[0].column;
  }
  if (found.size() > 1) {
    std::vector<size_t> columns(found.size());
    std::ranges::transform(found, columns.begin(), &Candidate::column);
    return Error{
        fmt::format("the time of a failure may be in any of the columns {}", table.list(columns)),
        "name one with --time-column"};
  }
  const auto duration = std::ranges::find_if(all, &Candidate::is_duration);
  return Error{fmt::format("none of the columns {} holds the time of a failure{}", table.list(),
                           duration == all.end() ? ""
                                                 : fmt::format(" ({} holds durations)",
                                                               table.label(duration->column))),
               "name the column that does with --time-column"};
}

// The column of the kind `other` that completes `half`.
Result<std::optional<size_t>> other_half(const Table& table, const std::vector<Candidate>& all,
                                         size_t half, CellKind other) {
  std::vector<Candidate> found = all;
  std::erase_if(found, [&](const Candidate& c) {
    // A column "time" is meant to go with the date even if its cells cannot be read.
    const bool meant =
        other == CellKind::kClock && c.kind == CellKind::kText && c.name.all_of(kTimeWords);
    return (c.kind != other && !meant) || c.is_duration();
  });
  const auto subject = [](const Candidate& c) {
    std::vector<std::string> words = c.name.list();
    std::erase_if(words, [](const auto& word) { return is_among(word, "date day time"); });
    return words;
  };
  narrow(found, [&](const Candidate& c) { return subject(c) == subject(all[half]); });
  narrow(found, [&](const Candidate& c) {
    return c.unnamed() && c.column == (other == CellKind::kClock ? half + 1 : half - 1);
  });
  if (found.empty()) return std::optional<size_t>();
  if (found.size() == 1) return std::optional(found[0].column);
  return Error{fmt::format("{} may go with {} or with {}", table.label(half),
                           table.label(found[0].column), table.label(found[1].column)),
               "name the other half with --time-column, or put date and time in one column"};
}

}  // namespace

std::string TimeColumn::label(const Table& table) const {
  if (!clock) return table.label(column);
  return fmt::format("columns {} and {}", table.list({column}), table.list({*clock}));
}

bool speaks_of_time(std::string_view name) {
  const Words words(name);
  return is_named_as_time(words) || words.all_of("start end");
}

Result<TimeColumn> choose_time_column(const Table& table, std::string_view wanted) {
  std::vector<Candidate> all;
  all.reserve(table.columns());
  for (size_t column = 0; column < table.columns(); ++column) all.push_back(survey(table, column));
  const size_t column = REPRISE_TRY(wanted.empty() ? find_column(table, all)
                                                   : table.column_called(wanted, "--time-column"));
  if (all[column].is_duration() && all[column].name.any_of(kGapWords)) {
    return Error{table.label(column) + " holds the gaps between failures, and not their times",
                 "add them up in a column of times, or rename this one if it is that"};
  }
  // 20240301 looks like a number.
  const bool packed = all[column].kind == CellKind::kNumber && all[column].name.any_of("date");
  if (all[column].kind == CellKind::kDay || (packed && !all[column].unix_times)) {
    return TimeColumn{column, REPRISE_TRY(other_half(table, all, column, CellKind::kClock))};
  }
  if (all[column].kind == CellKind::kClock) {
    const auto day = REPRISE_TRY(other_half(table, all, column, CellKind::kDay));
    if (day) return TimeColumn{*day, column};
  }
  return TimeColumn{column};
}

}  // namespace reprise::failures
