#include "analysis/failures/numbers.h"

#include <array>
#include <charconv>
#include <cmath>

#include "analysis/failures/text.h"

namespace reprise::failures {
namespace {

constexpr std::array<TimeUnit, 7> kUnits{{
    {"nanoseconds", 1e-9L, "ns nsec nsecs nanos nanosecond nanoseconds"},
    {"microseconds", 1e-6L, "us µs μs usec usecs micros microsecond microseconds"},
    {"milliseconds", 1e-3L, "ms msec msecs millis millisecond milliseconds"},
    {"seconds", 1, "s sec secs second seconds"},
    {"minutes", 60, "m min mins minute minutes"},
    {"hours", 3600, "h hr hrs hour hours"},
    {"days", 86400, "d day days"},
}};

// The bytes of the mark between thousands that `text` starts with, or 0.
size_t group_mark_size(std::string_view text, char decimal_mark) {
  for (const std::string_view mark :
       {decimal_mark == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F", "\u2009", "\u2019"}) {
    if (text.starts_with(mark)) return mark.size();
  }
  return 0;
}

std::optional<long double> parse_with(std::string_view text, char decimal_mark) {
  std::array<char, 64> plain{};
  if (text.size() > plain.size()) return std::nullopt;
  size_t size = 0;
  const auto copy_digits = [&] {
    const size_t before = size;
    for (; !text.empty() && is_digit(text[0]); text.remove_prefix(1)) plain[size++] = text[0];
    return size - before;
  };
  const bool may_group = !text.starts_with('0');
  const size_t leading = copy_digits();
  while (const size_t mark = text.empty() ? 0 : group_mark_size(text, decimal_mark)) {
    text.remove_prefix(mark);
    if (!may_group || leading == 0 || leading > 3 || copy_digits() != 3) return std::nullopt;
  }
  if (text.starts_with(decimal_mark)) {
    plain[size++] = '.';
    text.remove_prefix(1);
    copy_digits();
  }
  if (size == 0 || (!text.empty() && text[0] != 'e' && text[0] != 'E')) return std::nullopt;
  size += text.copy(plain.data() + size, text.size());
  long double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + size, value);
  if (error != std::errc() || end != plain.data() + size || value > 1e30L) return std::nullopt;
  return value;
}

}  // namespace

Number parse_number(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  Number number{parse_with(text, '.')};
  const bool marked = text.find_first_of(".,") != std::string_view::npos;
  number.with_comma = marked ? parse_with(text, ',') : number.with_point;
  if (negative && number.with_point) *number.with_point *= -1;
  if (negative && number.with_comma) *number.with_comma *= -1;
  return number;
}

const TimeUnit* unit_called(std::string_view word) {
  for (const TimeUnit& unit : kUnits) {
    if (is_among(word, unit.spellings)) return &unit;
  }
  return nullptr;
}

const TimeUnit* unit_in_name(std::string_view name) {
  const Words words(name);
  // "hour", "day_of_month" and "time(s) per day" name a part of a date or a rate.
  if (words.any_of("of per by") || words.all_of("second minute hour day m d")) return nullptr;
  const TimeUnit* found = nullptr;
  for (const std::string& word : words.list()) {
    if (is_digit(word[0])) return nullptr;  // "last 30 days", "time_10ms"
    const TimeUnit* unit = unit_called(word);
    if (unit == nullptr) continue;
    if (found != nullptr || (word == "min" && &word == &words.list().front())) return nullptr;
    found = unit;
  }
  return found;
}

const TimeUnit* unix_unit(long double value) {
  for (const TimeUnit& unit : kUnits) {
    const long double seconds = value * unit.seconds;
    if (unit.seconds <= 1 && seconds >= 946'684'800 && seconds < 2'208'988'800) return &unit;
  }
  return nullptr;
}

}  // namespace reprise::failures
