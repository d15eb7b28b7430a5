#include "analysis/failures/times.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/failures/dates.h"
#include "analysis/failures/numbers.h"
#include "analysis/failures/text.h"

namespace reprise::failures {
namespace {

constexpr std::string_view kUnitNames = "ns, us, ms, s, min, h or d";

class TimeReader {
 public:
  TimeReader(const Table& table, const TimeColumn& column, const Rows& failures,
             const TraceFlags& flags)
      : table_(table), column_(column), failures_(failures), flags_(flags) {}

  Result<Times> read() {
    for (const size_t row : failures_) {
      if (!table_.cell(row, column_.column).empty() &&
          (!column_.clock || !table_.cell(row, *column_.clock).empty())) {
        continue;
      }
      return Error{
          fmt::format("{}: a failure has no time in {}", table_.place(row), column_.label(table_)),
          "fill it in or remove the row"};
    }
    seconds_.reserve(failures_.size());
    REPRISE_TRY(holds_numbers() ? read_numbers() : read_dates());
    return since_first();
  }

 private:
  // Valid until the next call.
  std::string_view text(size_t row) {
    const std::string_view cell = table_.cell(row, column_.column);
    if (!column_.clock) return cell;
    return joined_.assign(cell).append(" ").append(table_.cell(row, *column_.clock));
  }

  std::string at(size_t row) { return fmt::format("{}: {}", table_.place(row), shown(text(row))); }

  Error unreadable(size_t row, std::string_view what) {
    const std::string cell(text(row));
    const size_t digits = cell.find_last_of("0123456789") + 1;
    if (parse_number(cell.substr(0, digits)) && unit_called(trim(cell.substr(digits)))) {
      return {at(row) + " has a unit after the number",
              "write the numbers alone, in one unit, and give --time-unit"};
    }
    return {fmt::format("{} in {} is not {}", at(row), column_.label(table_), what),
            "correct or remove the row, or name another column with --time-column"};
  }

  // Whether the cell is a date in digits alone, as 20240301 is.
  static bool is_packed_date(std::string_view cell) {
    const std::optional<Stamp> stamp = cell.starts_with("20") ? parse_stamp(cell) : std::nullopt;
    return stamp && stamp->seconds(DateOrder::kYmd);
  }

  bool holds_numbers() {
    const size_t sample = std::min<size_t>(failures_.size(), 100);
    size_t numbers = 0;
    for (size_t i = 0; i < sample; ++i) numbers += parse_number(text(failures_[i])) ? 1 : 0;
    if (numbers * 2 < sample) return false;
    return stated_unit() != nullptr ||
           !std::ranges::all_of(failures_, [&](size_t row) { return is_packed_date(text(row)); });
  }

  [[nodiscard]] const TimeUnit* stated_unit() const {
    return flags_.time_unit.empty() ? unit_in_name(table_.names[column_.column])
                                    : unit_called(trim(flags_.time_unit));
  }

  Result<bool> has_decimal_comma() {
    std::optional<size_t> point;
    std::optional<size_t> comma;
    std::optional<size_t> either;
    for (size_t row = 0; row < table_.rows(); ++row) {
      const std::string_view cell = text(row);
      const size_t mark = cell.find_first_of(".,");
      const Number number = mark == cell.npos ? Number{} : parse_number(cell);
      if (!number) continue;
      if (!number.with_comma) point = point.value_or(row);
      if (!number.with_point) comma = comma.value_or(row);
      if (!either && (cell[mark] == ',' || table_.point_may_group)) either = row;
      if (point && comma) {
        return Error{
            fmt::format("{} has a decimal point, but {} a decimal comma", at(*point), at(*comma)),
            "write all times in one way"};
      }
    }
    if (point || comma || !either) return comma.has_value();
    const Number number = parse_number(text(*either));
    return Error{fmt::format("{} may be {} or {}", at(*either), double(*number.with_point),
                             double(*number.with_comma)),
                 "remove the marks between thousands, or give one time a fourth decimal"};
  }

  Status read_numbers() {
    const bool comma = REPRISE_TRY(has_decimal_comma());
    for (const size_t row : failures_) {
      const std::string_view cell = text(row);
      const Number number = parse_number(cell);
      if (!number) return unreadable(row, "a number, as other times are");
      seconds_.push_back(*(comma ? number.with_comma : number.with_point));
      if (cell.find("E+") <= std::string_view("1.23456").size() && unix_unit(seconds_.back())) {
        return Error{at(row) + " is a Unix time that a spreadsheet has rounded",
                     "export the column with all its digits"};
      }
    }
    const TimeUnit* unit = stated_unit();
    if (unit == nullptr) {
      unit = REPRISE_TRY(unit_by_magnitude());
      reading_ = "Unix time in ";
    }
    reading_ += unit->name;
    for (long double& value : seconds_) value *= unit->seconds;
    return {};
  }

  Result<const TimeUnit*> unit_by_magnitude() {
    const auto [least, most] = std::ranges::minmax(seconds_);
    const TimeUnit* unit = unix_unit(least);
    // 2024030112 is as likely an hour of a day.
    bool doubtful = std::ranges::all_of(
        failures_, [&](size_t row) { return is_packed_date(std::string(text(row)) + "00"); });
    // Times since the start of a long log reach such sizes too, but its other rows start lower.
    for (size_t row = 0; row < table_.rows() && failures_.size() < table_.rows(); ++row) {
      const long double value = parse_number(text(row)).with_point.value_or(0);
      if (value > 0 && unix_unit(value) == nullptr) doubtful = true;
    }
    if (unit != nullptr && unit == unix_unit(most) && !doubtful) return unit;
    return Error{fmt::format("the times in {} are numbers from {} to {}, in no stated unit",
                             column_.label(table_), double(least), double(most)),
                 fmt::format("give --time-unit {}", kUnitNames)};
  }

  // The one order in which every date of the column exists.
  Result<DateOrder> date_order() {
    using enum DateOrder;
    if (!flags_.date_order.empty()) return same_letters(flags_.date_order, "dmy") ? kDmy : kMdy;
    std::array<std::optional<size_t>, 3> refuted_by;
    std::optional<size_t> open;
    for (size_t row = 0; row < table_.rows(); ++row) {
      const std::optional<Stamp> stamp = parse_stamp(text(row));
      if (!stamp || stamp->date != Stamp::Date::kOpen) continue;
      const std::array times{stamp->seconds(kDmy), stamp->seconds(kMdy), stamp->seconds(kYmd)};
      if (!times[0] && !times[1]) continue;
      for (size_t order = 0; order < times.size(); ++order) {
        if (!times[order] && !refuted_by[order]) refuted_by[order] = row;
      }
      if (!open && (times[0] != times[1] || (times[2] && times[2] != times[0]))) open = row;
    }
    const auto [not_dmy, not_mdy, not_ymd] = refuted_by;
    if (not_dmy && not_mdy) {
      return Error{
          fmt::format("{} has the day first, but {} the month", at(*not_mdy), at(*not_dmy)),
          "write all dates in one order"};
    }
    if (!open || ((not_dmy || not_mdy) && not_ymd)) return not_dmy ? kMdy : kDmy;
    if (not_ymd) {
      return Error{at(*open) + " may have the day or the month first",
                   "give --date-order dmy or --date-order mdy"};
    }
    return Error{at(*open) + " may have the day, the month or the year first",
                 "give --date-order dmy or --date-order mdy, or write years with four digits"};
  }

  Result<long double> seconds_of(size_t row, const Stamp& stamp, DateOrder order) {
    if (stamp.date == Stamp::Date::kNone || stamp.date == Stamp::Date::kNoYear) {
      return Error{at(row) + (stamp.date == Stamp::Date::kNone ? " has no date" : " has no year"),
                   "write times as 2024-03-01T12:00:00, or name another column with --time-column"};
    }
    if (stamp.date == Stamp::Date::kDotted && flags_.date_order.empty()) order = DateOrder::kDmy;
    const std::optional<long double> seconds = stamp.seconds(order);
    const bool known = stamp.date == Stamp::Date::kKnown;
    const std::string_view first = order == DateOrder::kDmy ? "day" : "month";
    if (!seconds) {
      if (known) return Error{at(row) + " is not a day of the calendar", "correct it"};
      return Error{fmt::format("{} is not a day of the calendar with the {} first", at(row), first),
                   "correct it, or give the other --date-order"};
    }
    if (!known && reading_.empty()) reading_ = fmt::format("dates with the {} first", first);
    return *seconds;
  }

  Status read_dates() {
    const DateOrder order = REPRISE_TRY(date_order());
    std::optional<std::string> first_zone;
    for (const size_t row : failures_) {
      const std::optional<Stamp> stamp = parse_stamp(text(row));
      if (!stamp) return unreadable(row, "a date such as 2024-03-01T12:00:00");
      const std::string zone(stamp->zone_seconds ? "known" : stamp->zone_name);
      seconds_.push_back(REPRISE_TRY(seconds_of(row, *stamp, order)));
      if (!first_zone) first_zone = zone;
      if (zone != *first_zone) {
        return Error{fmt::format("{} and {} are not known to be in the same time zone",
                                 at(failures_[0]), at(row)),
                     "give every time its offset, such as +01:00, or none"};
      }
    }
    if (reading_.empty()) reading_ = "dates";
    return check_zone_column();
  }

  Status check_zone_column() {
    if (parse_stamp(text(failures_[0]))->zone_seconds) return {};
    for (size_t column = 0; column < table_.columns(); ++column) {
      if (!is_among(Words(table_.names[column]).joined(), "tz timezone utcoffset")) continue;
      for (const size_t row : failures_) {
        if (same_letters(table_.cell(row, column), table_.cell(failures_[0], column))) continue;
        return Error{fmt::format("{}: {} changes to {}", table_.place(row), table_.label(column),
                                 shown(table_.cell(row, column))),
                     "write each offset after its time, as in 2024-03-01T12:00:00+01:00"};
      }
    }
    return {};
  }

  Result<Times> since_first() {
    // No cluster lives so long: the unit is wrong, or 1970 stands for "unknown".
    constexpr long double kMostYears = 50;
    const auto [first, last] = std::ranges::minmax_element(seconds_);
    if (*last - *first > kMostYears * 365 * 86400) {
      return Error{fmt::format("{} and {} are over {} years apart as {}",
                               at(failures_[first - seconds_.begin()]),
                               at(failures_[last - seconds_.begin()]), int(kMostYears), reading_),
                   "correct the one that is wrong, or give numbers another --time-unit"};
    }
    Times times{.reading = reading_};
    times.seconds.reserve(seconds_.size());
    // In whole nanoseconds, so that the spelling leaves no trace in the last bits.
    for (const long double value : seconds_) {
      times.seconds.push_back(static_cast<double>(std::rint((value - *first) * 1e9L) / 1e9L));
    }
    std::ranges::sort(times.seconds);
    return times;
  }

  const Table& table_;
  const TimeColumn& column_;
  const Rows& failures_;
  const TraceFlags& flags_;
  std::string joined_;
  std::vector<long double> seconds_;  // One for each of failures_.
  std::string reading_;
};

}  // namespace

Status check_time_flags(const TraceFlags& flags) {
  if (!flags.time_unit.empty() && unit_called(trim(flags.time_unit)) == nullptr) {
    return Error{fmt::format("--time-unit {} is not a unit of time", shown(flags.time_unit)),
                 fmt::format("give {}", kUnitNames)};
  }
  if (!flags.date_order.empty() && !is_among(flags.date_order, "dmy mdy")) {
    return Error{fmt::format("--date-order {} is not an order", shown(flags.date_order)),
                 "give dmy or mdy"};
  }
  return {};
}

Result<Times> read_times(const Table& table, const TimeColumn& column, const Rows& failures,
                         const TraceFlags& flags) {
  return TimeReader(table, column, failures, flags).read();
}

}  // namespace reprise::failures
