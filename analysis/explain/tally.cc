#include "analysis/explain/tally.h"

#include <algorithm>
#include <map>

namespace reprise::explain {
namespace {

constexpr size_t kNone = std::string::npos;
constexpr size_t kMaxReasonBytes = 64 * kKiB;

size_t end_of_word(const std::string& text, size_t at) {
  return std::min(text.find_first_of(" ,:)", at), text.size());
}

// Just past the mark that closes the parenthesis at `at`.
size_t end_of_parentheses(const std::string& text, size_t at) {
  for (int depth = 0; at < text.size();) {
    depth += (text[at] == '(') - (text[at] == ')');
    ++at;
    if (depth == 0) break;
  }
  return at;
}

// As in "x (PTX line 3, a.cu:7)", "x at PTX line 3 (a.cu:7)" and "x, at PTX line 3".
void erase_places(std::string& text, std::string_view start) {
  for (size_t at = text.find(start); at != kNone; at = text.find(start, at)) {
    const std::string_view before(text.data(), at);
    size_t end = end_of_word(text, at + start.size());
    if (before.ends_with(" (")) {
      end = end_of_parentheses(text, at - 1);
      at -= 2;
    } else {
      if (text.compare(end, 2, " (") == 0) end = end_of_parentheses(text, end + 1);
      if (text.compare(end, 2, ": ") == 0 && !before.ends_with(" at ")) end += 2;
      if (before.ends_with(" at ")) at -= before.ends_with(", at ") ? 5 : 4;
    }
    text.erase(at, end - at);
  }
}

// Puts `general` for `start` and the rest of its last word, if that begins with one of `firsts`.
void generalise(std::string& text, std::string_view start, std::string_view firsts,
                std::string_view general) {
  for (size_t at = text.find(start); at != kNone; at = text.find(start, at)) {
    const size_t word = at + start.size();
    if (word == text.size() || (!firsts.empty() && firsts.find(text[word]) == kNone)) {
      at = word;
      continue;
    }
    text.replace(at, end_of_word(text, word) - at, general);
    at += general.size();
  }
}

}  // namespace

std::string kind_of_reason(std::string_view reason) {
  constexpr std::string_view kDigits = "0123456789";
  if (reason.starts_with("for compute_")) reason.remove_prefix(reason.find(", ") + 2);
  std::string text(reason.substr(0, kMaxReasonBytes));
  erase_places(text, "SASS offset ");
  erase_places(text, "PTX line ");
  text.resize(std::min(text.find("; "), text.size()));
  generalise(text, "the member at byte ", kDigits, "a member");
  generalise(text, "a member of argument ", kDigits, "an argument");
  generalise(text, "argument ", kDigits, "an argument");
  generalise(text, "the variable ", {}, "a variable");
  generalise(text, "the managed variable ", {}, "a managed variable");
  generalise(text, " _Z", {}, " a C++ function");
  return text;
}

std::vector<ReasonCount> tally_unknown(std::span<const KernelReport> kernels) {
  std::map<std::string, ReasonCount> kinds;
  for (const KernelReport& kernel : kernels) {
    if (kernel.explanation.idempotency != Idempotency::kUnknown) continue;
    const std::string kind = kind_of_reason(kernel.explanation.reason);
    ++kinds.try_emplace(kind, ReasonCount{kind, 0, kernel.mangled}).first->second.kernels;
  }
  std::vector<ReasonCount> counts;
  counts.reserve(kinds.size());
  for (auto& kind : kinds) counts.push_back(std::move(kind.second));
  std::ranges::stable_sort(counts, std::greater(), &ReasonCount::kernels);
  return counts;
}

}  // namespace reprise::explain
