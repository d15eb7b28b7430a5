#include "analysis/failures/text.h"

#include <algorithm>

namespace reprise::failures {
namespace {

constexpr char to_lower(char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; }
constexpr bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
constexpr bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

}  // namespace

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = to_lower(c);
  return result;
}

bool same_letters(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, to_lower, to_lower);
}

std::string_view trim(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    if (text.empty() || (is_ascii(text.front()) && is_ascii(text.back()))) break;
    for (const std::string_view blank : {std::string_view("\u00A0"), kByteOrderMark}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string shown(std::string_view text) {
  constexpr size_t kMostBytes = 60;
  size_t size = std::min(text.size(), kMostBytes);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  std::string result = "\"";
  for (const char c : text.substr(0, size)) result += is_ascii(c) && c < ' ' ? ' ' : c;
  return result + (size < text.size() ? "...\"" : "\"");
}

bool is_among(std::string_view word, std::string_view vocabulary) {
  while (!vocabulary.empty()) {
    const size_t size = std::min(vocabulary.find(' '), vocabulary.size());
    if (same_letters(word, vocabulary.substr(0, size))) return true;
    vocabulary.remove_prefix(std::min(size + 1, vocabulary.size()));
  }
  return false;
}

bool is_placeholder(std::string_view cell) {
  return is_among(
      cell, "unknown none null n/a na nan - ? #n/a #div/0! #value! #ref! #name? #num! #null!");
}

Words::Words(std::string_view text) {
  char last = ' ';
  const auto spells = [](char c) { return is_letter(c) || !is_ascii(c); };
  for (const char c : text) {
    if (spells(c) || is_digit(c)) {
      const bool hump = is_upper(c) && !is_upper(last);
      if (is_digit(c) ? !is_digit(last) : !spells(last) || hump) words_.emplace_back();
      words_.back() += to_lower(c);
    }
    last = c;
  }
}

bool Words::any_of(std::string_view vocabulary) const {
  return std::ranges::any_of(words_, [&](const auto& word) { return is_among(word, vocabulary); });
}

bool Words::all_of(std::string_view vocabulary) const {
  return !words_.empty() &&
         std::ranges::all_of(words_, [&](const auto& word) { return is_among(word, vocabulary); });
}

bool Words::ends_in(std::string_view vocabulary) const {
  return !words_.empty() && is_among(words_.back(), vocabulary);
}

std::string Words::joined() const {
  std::string result;
  for (const std::string& word : words_) result += word;
  return result;
}

}  // namespace reprise::failures
