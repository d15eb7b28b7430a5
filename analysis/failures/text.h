// Small operations on the text of a log. Letter case is that of ASCII, whatever the locale.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reprise::failures {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_letter(char c) { return is_upper(c) || (c >= 'a' && c <= 'z'); }

std::string lower(std::string_view text);
bool same_letters(std::string_view a, std::string_view b);
// Without the white space, no-break spaces and byte-order marks around it.
std::string_view trim(std::string_view text);
// In quotes, short and on one line, for a message.
std::string shown(std::string_view text);

// A vocabulary is words in lower case with one space between them.
bool is_among(std::string_view word, std::string_view vocabulary);

// Whether it stands where a value is missing: "Unknown", "n/a", a spreadsheet's "#REF!".
bool is_placeholder(std::string_view cell);

// The words of a name or value, in lower case: "faultStart_ms" has fault, start and ms.
class Words {
 public:
  explicit Words(std::string_view text);

  [[nodiscard]] const std::vector<std::string>& list() const { return words_; }
  [[nodiscard]] bool any_of(std::string_view vocabulary) const;
  [[nodiscard]] bool all_of(std::string_view vocabulary) const;  // False if there are none.
  [[nodiscard]] bool ends_in(std::string_view vocabulary) const;
  [[nodiscard]] std::string joined() const;

 private:
  std::vector<std::string> words_;
};

}  // namespace reprise::failures
