#include "analysis/failures/dates.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "analysis/failures/numbers.h"
#include "analysis/failures/text.h"

namespace reprise::failures {
namespace {

constexpr std::array<std::string_view, 12> kMonths{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
constexpr std::string_view kFillers =
    "t at st nd rd th of mon tue tues wed thu thur thurs fri sat sun monday tuesday wednesday "
    "thursday friday saturday sunday";
// Those of RFC 2822, and others that have one meaning, in hours east.
constexpr std::array<std::pair<std::string_view, int>, 12> kZones{{{"z utc gmt ut wet", 0},
                                                                   {"cet west", 1},
                                                                   {"cest eet", 2},
                                                                   {"eest msk", 3},
                                                                   {"jst kst", 9},
                                                                   {"aest", 10},
                                                                   {"aedt", 11},
                                                                   {"edt", -4},
                                                                   {"est cdt", -5},
                                                                   {"cst mdt", -6},
                                                                   {"mst pdt", -7},
                                                                   {"pst", -8}}};

int value_of(std::string_view digits) {
  int value = 0;
  for (const char c : digits) value = value * 10 + (c - '0');
  return value;
}

int full_year(int year) { return year >= 100 ? year : year + (year < 69 ? 2000 : 1900); }

// Takes the pieces of a stamp in any order, and then sees whether they make one.
class StampParser {
 public:
  explicit StampParser(std::string_view text) : rest_(text) {}

  std::optional<Stamp> parse() {
    while (!rest_.empty()) {
      const bool taken = is_digit(rest_[0]) ? number() : is_letter(rest_[0]) ? word() : mark();
      if (!taken) return std::nullopt;
    }
    if (!(month_ != 0 ? named_date() : numeric_date())) return std::nullopt;
    return stamp_;
  }

 private:
  std::string_view take_while(bool (*belongs)(char)) {
    const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, belongs));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // The digits after the next character, if that is one of `marks`.
  std::string_view digits_after(std::string_view marks) {
    if (rest_.size() < 2 || !is_digit(rest_[1]) || marks.find(rest_[0]) == marks.npos) return {};
    rest_.remove_prefix(1);
    return take_while(is_digit);
  }

  bool number() {
    std::string_view digits = take_while(is_digit);
    if (digits.size() <= 2 && rest_.starts_with(':')) {
      const std::string_view minutes = digits_after(":");
      return clock(digits, minutes, digits_after(":"));
    }
    if (count_ == 0 && month_ == 0 && digits.size() >= 8) {  // 20240301, 20240301120000
      numbers_ = {digits.substr(0, 4), digits.substr(4, 2), digits.substr(6, 2)};
      count_ = 3;
      digits.remove_prefix(8);
      if (digits.empty()) return true;
    } else if (count_ < 3) {
      numbers_[count_++] = digits;
      return digits.size() <= 2 || digits.size() == 4;
    } else if (digits.size() == 4 && last_mark_ == ' ') {
      return false;  // As likely the number of a node.
    }
    return (digits.size() == 4 || digits.size() == 6) && numbers_[0].size() == 4 &&
           clock(digits.substr(0, 2), digits.substr(2, 2), digits.substr(4));
  }

  bool clock(std::string_view hours, std::string_view minutes, std::string_view seconds) {
    if (stamp_.clock_seconds || minutes.size() != 2 || seconds.size() > 2) return false;
    hour_ = value_of(hours);
    double total = hour_ * 3600 + value_of(minutes) * 60 + value_of(seconds);
    if (value_of(minutes) > 59 || value_of(seconds) > 60 || total > 86400) return false;
    if (!seconds.empty()) {
      double worth = 1;
      for (const char c : digits_after(".,")) total += (c - '0') * (worth /= 10);
    }
    stamp_.clock_seconds = total;
    return true;
  }

  bool offset() {
    const int sign = rest_[0] == '-' ? -1 : 1;
    std::string_view hours = digits_after("+-");
    std::string_view minutes = digits_after(":");
    if (hours.size() == 4 && minutes.empty()) minutes = hours.substr(2), hours.remove_suffix(2);
    if (hours.size() > 2 || minutes.size() > 2 || stamp_.zone_seconds.value_or(0) != 0) {
      return false;
    }
    stamp_.zone_seconds = sign * (value_of(hours) * 3600 + value_of(minutes) * 60);
    has_offset_ = true;
    return value_of(hours) <= 14 && value_of(minutes) <= 59;
  }

  bool mark() {
    const char c = rest_[0];
    const bool in_date = count_ > 0 && count_ + (month_ != 0 ? 1 : 0) < 3 && last_mark_ == '-';
    if ((c == '+' || (c == '-' && !in_date)) && stamp_.clock_seconds && rest_.size() > 1 &&
        is_digit(rest_[1]) && (count_ != 1 || month_ != 0)) {
      return offset();
    }
    for (const std::string_view space : {"\u00A0", "\u202F"}) {
      if (!rest_.starts_with(space)) continue;
      rest_.remove_prefix(space.size());
      return true;
    }
    if (count_ > 0 && count_ < 3 && date_marks_[count_ - 1] == 0) date_marks_[count_ - 1] = c;
    last_mark_ = c;
    rest_.remove_prefix(1);
    return std::string_view(" -/.,:_()[]").find(c) != std::string_view::npos;
  }

  bool word() {
    const std::string_view text = take_while(is_letter);
    last_mark_ = 0;
    if (stamp_.clock_seconds && is_among(text, "am pm a p")) return half_of_day(text);
    if (stamp_.clock_seconds && zone(text)) return true;
    if (is_among(text, kFillers)) return true;
    for (size_t month = 0; month < kMonths.size() && text.size() >= 3; ++month) {
      if (!same_letters(text, kMonths[month].substr(0, text.size()))) continue;
      return std::exchange(month_, static_cast<int>(month) + 1) == 0;
    }
    if (!stamp_.clock_seconds || text.size() < 3 || text.size() > 5 || !text.ends_with('T') ||
        !stamp_.zone_name.empty()) {
      return false;
    }
    if (!has_offset_) stamp_.zone_name = text;
    return true;
  }

  bool half_of_day(std::string_view text) {
    if (text.size() == 1) {  // a.m.
      if (!same_letters(rest_.substr(0, 2), ".m")) return false;
      rest_.remove_prefix(2);
    }
    if (hour_ > 12) return false;
    const int hour = hour_ % 12 + (text[0] == 'p' || text[0] == 'P' ? 12 : 0);
    *stamp_.clock_seconds += (hour - std::exchange(hour_, 24)) * 3600;
    return true;
  }

  bool zone(std::string_view text) {
    for (const auto& [names, hours] : kZones) {
      if (!is_among(text, names)) continue;
      if (!has_offset_) stamp_.zone_seconds = hours * 3600;
      return true;
    }
    return false;
  }

  bool named_date() {
    if (count_ == 1 && numbers_[0].size() <= 2) {
      stamp_.date = Stamp::Date::kNoYear;
      return true;
    }
    if (count_ != 2) return false;
    if (numbers_[0].size() == 4) std::swap(numbers_[0], numbers_[1]);
    stamp_.date = Stamp::Date::kKnown;
    stamp_.parts = {value_of(numbers_[1]), month_, value_of(numbers_[0])};
    return numbers_[0].size() <= 2 && numbers_[1].size() >= 2;
  }

  bool numeric_date() {
    if (count_ == 0) return stamp_.clock_seconds.has_value();
    if (count_ != 3 || date_marks_[0] != date_marks_[1] || numbers_[1].size() > 2) return false;
    if (std::string_view(" ,:").find(date_marks_[0]) != std::string_view::npos) return false;
    std::ranges::transform(numbers_, stamp_.parts.begin(), value_of);
    if (numbers_[0].size() == 4) {
      stamp_.date = Stamp::Date::kKnown;
      return numbers_[2].size() <= 2;
    }
    stamp_.date = date_marks_[0] == '.' ? Stamp::Date::kDotted : Stamp::Date::kOpen;
    // 12.4.10 is more likely a version.
    const bool padded = numbers_[0].size() == 2 && numbers_[1].size() == 2;
    return numbers_[2].size() == 4 ||
           (numbers_[2].size() == 2 && (date_marks_[0] != '.' || padded || stamp_.clock_seconds));
  }

  std::string_view rest_;
  Stamp stamp_;
  std::array<std::string_view, 3> numbers_;
  std::array<char, 2> date_marks_{};  // What follows the first two numbers.
  size_t count_ = 0;
  int month_ = 0;  // If it was given by name.
  int hour_ = 0;
  char last_mark_ = 0;
  bool has_offset_ = false;
};

}  // namespace

std::optional<long double> Stamp::seconds(DateOrder order) const {
  if (date == Date::kNone || date == Date::kNoYear) return std::nullopt;
  auto [year, month, day] = parts;
  if (date != Date::kKnown && order != DateOrder::kYmd) std::swap(year, day);
  if (date != Date::kKnown && order == DateOrder::kMdy) std::swap(month, day);
  if (day > 31) return std::nullopt;
  const auto civil = std::chrono::year(full_year(year)) / month / day;
  if (!civil.ok()) return std::nullopt;
  const long double days = std::chrono::sys_days(civil).time_since_epoch().count();
  return days * 86400 + clock_seconds.value_or(0) - zone_seconds.value_or(0);
}

std::optional<Stamp> parse_stamp(std::string_view text) { return StampParser(text).parse(); }

CellKind kind_of(std::string_view cell) {
  if (cell.empty()) return CellKind::kEmpty;
  if (parse_number(cell)) return CellKind::kNumber;
  const std::optional<Stamp> stamp = parse_stamp(cell);
  if (!stamp) return CellKind::kText;
  if (stamp->date == Stamp::Date::kNone) return CellKind::kClock;
  if (stamp->clock_seconds) return CellKind::kInstant;
  return stamp->date == Stamp::Date::kNoYear ? CellKind::kText : CellKind::kDay;
}

}  // namespace reprise::failures
