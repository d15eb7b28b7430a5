#include "tests/explain/condition_reader.h"

#include <cmath>
#include <cstdint>
#include <stdexcept>

namespace reprise::explain {
namespace {

class Reader {
 public:
  Reader(const std::string& text, const std::map<std::string, double>& values)
      : rest_(text), values_(values) {}

  Reading run() {
    reading_.holds = true;
    do {
      reading_.holds &= logic() != 0;
    } while (accept(", and "));
    expect(rest_.empty());
    return reading_;
  }

 private:
  struct Bytes {
    std::string pointer;
    double begin = 0;
    double end = 0;
    bool has_range = false;
  };

  void expect(bool found) const {
    if (!found) throw std::runtime_error("cannot read '" + std::string(rest_) + "'");
  }
  bool accept(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }
  [[nodiscard]] std::string next_name() const {
    return std::string(rest_.substr(0, rest_.find_first_of(" ,()[*/")));
  }
  std::string name() {
    const std::string word = next_name();
    expect(!word.empty() && accept(word));
    return word;
  }

  Bytes bytes() {
    const bool is_vague = accept("the allocation of ") || accept("what it reads through ") ||
                          accept("what it writes through ");
    Bytes found{name()};
    if (is_vague || !accept("[")) {
      reading_.apart.insert(found.pointer);
      return found;
    }
    const double begin = sum();
    expect(accept(", "));
    const double end = sum();
    expect(accept(")"));
    if (begin < end) {
      auto& hull = reading_.hulls.try_emplace(found.pointer, begin, end).first->second;
      hull = {std::min(hull.first, begin), std::max(hull.second, end)};
    }
    const double base = values_.at(found.pointer);
    return {found.pointer, base + begin, base + end, true};
  }

  bool no_overlap() {
    const Bytes written = bytes();
    expect(accept(" does not overlap "));
    bool holds = true;
    do {
      const Bytes read = bytes();
      holds &= written.has_range && read.has_range
                   ? std::max(written.begin, read.begin) >= std::min(written.end, read.end)
                   : written.pointer != read.pointer;
    } while (!rest_.starts_with(", and ") && (accept(", ") || accept(" or ")));
    return holds;
  }

  double logic() {
    double value = statement();
    for (bool any = false; (any = accept(" or ")) || accept(" and ");) {
      const bool next = statement() != 0;
      value = any ? value != 0 || next : value != 0 && next;
    }
    return value;
  }

  double statement() {
    if (accept("its launch is judged so")) return 0;
    if (accept("scheduling does not choose ")) return bytes().has_range;
    const std::string_view after = rest_.substr(next_name().size());
    if (rest_.starts_with("what it ") || rest_.starts_with("the allocation ") ||
        after.starts_with("[") || after.starts_with(" does ")) {
      return no_overlap();
    }
    const double left = sum();
    if (accept(" == ")) return left == sum();
    if (accept(" != ")) return left != sum();
    if (accept(" <= ")) return left <= sum();
    if (accept(" >= ")) return left >= sum();
    if (accept(" < ")) return left < sum();
    if (accept(" > ")) return left > sum();
    return left;
  }

  // Operators with spaces around them are C's, and come one to a pair of parentheses.
  double sum() {
    const auto whole = [](double value) { return static_cast<int64_t>(value); };
    for (double value = product();;) {
      if (accept(" + ")) {
        value += product();
      } else if (accept(" - ")) {
        value -= product();
      } else if (accept(" * ")) {
        value *= product();
      } else if (accept(" / ")) {
        value = std::trunc(value / product());
      } else if (accept(" % ")) {
        value = std::fmod(value, product());
      } else if (accept(" & ")) {
        value = whole(value) & whole(product());
      } else if (accept(" | ")) {
        value = whole(value) | whole(product());
      } else if (accept(" ^ ")) {
        value = whole(value) ^ whole(product());
      } else {
        return value;
      }
    }
  }

  double product() {
    double value = factor();
    for (bool times = false; (times = accept("*")) || accept("/");) {
      value = times ? value * factor() : value / factor();
    }
    return value;
  }

  double closed(double value) {
    expect(accept(")"));
    return value;
  }

  double factor() {
    if (accept("-")) return -factor();
    if (accept("(")) return closed(logic());
    if (accept("floor(")) return std::floor(closed(sum()));
    if (accept("uint32_t(")) return static_cast<uint32_t>(static_cast<int64_t>(closed(sum())));
    if (accept("uint64_t(")) return static_cast<uint64_t>(static_cast<int64_t>(closed(sum())));
    if (const bool least = accept("min("); least || accept("max(")) {
      const double first = sum();
      expect(accept(", "));
      return least ? std::min(first, closed(sum())) : std::max(first, closed(sum()));
    }
    const std::string word = name();
    if (std::isdigit(word[0]) == 0) return values_.at(word);
    size_t length = 0;
    const double number = std::stod(word, &length);
    return length == word.size() ? number : number * values_.at(word.substr(length));
  }

  std::string_view rest_;
  const std::map<std::string, double>& values_;
  Reading reading_;
};

}  // namespace

Reading read_condition(const std::string& text, const std::map<std::string, double>& values) {
  return Reader(text, values).run();
}

}  // namespace reprise::explain
