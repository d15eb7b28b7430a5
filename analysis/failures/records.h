// Cuts text into records and fields in a given dialect. Lines end in LF, CRLF or CR.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace reprise::failures {

struct Dialect {
  enum class Kind : uint8_t {
    kFixed,       // Fields begin at `starts`.
    kSeparator,   // One `separator` between fields.
    kSingle,      // One field.
    kWideSpaces,  // Two spaces or more between fields.
    kDateSpaces,  // Spaces, but for those within a date.
    kSpaces,
  };

  Kind kind = Kind::kSingle;
  char separator = 0;
  std::vector<size_t> starts;

  [[nodiscard]] bool spaced() const { return kind >= Kind::kWideSpaces; }
};

struct Record {
  size_t line = 0;
  std::string_view text;  // Of its first line.
  bool comment = false;   // The fields are those of what follows the #.
  std::vector<std::string> fields;
};

// Where the fields begin in a table that has runs of dashes under its header. Otherwise empty.
std::vector<size_t> ruled_starts(std::string_view text);

class RecordReader {
 public:
  RecordReader(std::string_view text, Dialect dialect)
      : rest_(text), dialect_(std::move(dialect)) {}

  // False at the end. Passes over rules and records with nothing in them. After an error it goes
  // on with the next line.
  Result<bool> next(Record& record);

 private:
  Status split(std::string_view line, Record& record);
  Status split_fixed(std::string_view line, Record& record) const;
  Result<bool> take_quoted(std::string_view& line, Record& record);
  [[nodiscard]] size_t field_size(std::string_view line) const;

  std::string_view rest_;
  Dialect dialect_;
  size_t line_ = 0;
};

}  // namespace reprise::failures
