// One number as people write it, and the units of time.
#pragma once

#include <optional>
#include <string_view>

namespace reprise::failures {

// "1,234" has both readings, "1,5" and "1,234.5" have one. A long double holds Unix time in ns.
struct Number {
  std::optional<long double> with_point;  // If the decimal mark is a point.
  std::optional<long double> with_comma;

  explicit operator bool() const { return with_point || with_comma; }
};

Number parse_number(std::string_view text);

struct TimeUnit {
  std::string_view name;
  long double seconds;
  std::string_view spellings;
};

const TimeUnit* unit_called(std::string_view word);
// The unit that a column's name states, as time_ms and "Time (hours)" do.
const TimeUnit* unit_in_name(std::string_view name);
// The unit in which `value` is a Unix time between 2000 and 2040.
const TimeUnit* unix_unit(long double value);

}  // namespace reprise::failures
