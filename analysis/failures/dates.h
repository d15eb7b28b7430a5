// One date, time of day, or both, as programs and people write them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace reprise::failures {

enum class DateOrder : uint8_t { kDmy, kMdy, kYmd };

struct Stamp {
  enum class Date : uint8_t {
    kNone,
    kNoYear,  // Mar 1
    kKnown,   // `parts` are year, month and day.
    kDotted,  // 01.03.2024: the day is first unless the user says otherwise.
    kOpen,    // 01/03/2024: `parts` are as written.
  };

  Date date = Date::kNone;
  std::array<int, 3> parts{};
  std::optional<double> clock_seconds;
  std::optional<int> zone_seconds;
  std::string_view zone_name;  // Of a zone whose offset is not known. It points into the text.

  // Since 1970, if such a day exists when the parts are in `order`.
  [[nodiscard]] std::optional<long double> seconds(DateOrder order) const;
};

// Says what the text spells, and leaves it to Stamp::seconds whether the day exists.
std::optional<Stamp> parse_stamp(std::string_view text);

// What a cell holds by its looks. 20240301 is a number here.
enum class CellKind : uint8_t { kEmpty, kText, kNumber, kClock, kDay, kInstant };

CellKind kind_of(std::string_view cell);
constexpr bool is_date(CellKind kind) { return kind >= CellKind::kDay; }

}  // namespace reprise::failures
