#include "analysis/binary/ptx_tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

namespace reprise::ptx {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char lower(char c) { return static_cast<char>(c | 0x20); }
bool is_word(char c) {
  return is_digit(c) || (lower(c) >= 'a' && lower(c) <= 'z') || c == '_' || c == '$';
}

// Whether `text` starts with a zero and `letter`, as 0x and 0f do.
bool has_prefix(std::string_view text, char letter) {
  return text.size() > 2 && text[0] == '0' && lower(text[1]) == letter;
}

template <typename T, typename... Base>
std::optional<T> whole_number(std::string_view text, Base... base) {
  T value{};
  const auto [stop, error] =
      std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && stop == text.data() + text.size() ? std::optional(value)
                                                                   : std::nullopt;
}

std::optional<uint64_t> integer_literal(std::string_view text) {
  if (text == "WARP_SZ") return 32;
  if (text.ends_with('U')) text.remove_suffix(1);
  if (has_prefix(text, 'x')) return whole_number<uint64_t>(text.substr(2), 16);
  if (has_prefix(text, 'b')) return whole_number<uint64_t>(text.substr(2), 2);
  return whole_number<uint64_t>(text, text.starts_with('0') ? 8 : 10);
}

std::optional<Operand> float_literal(const Token& token) {
  const std::string_view text = token.text;
  if (token.kind != Token::Kind::kNumber || has_prefix(text, 'x')) return std::nullopt;
  const bool is_single = has_prefix(text, 'f') && text.size() == 10;
  std::optional<uint64_t> bits;
  if (is_single || (has_prefix(text, 'd') && text.size() == 18)) {
    bits = whole_number<uint64_t>(text.substr(2), 16);
  } else if (text.find_first_of(".eE") != kNone) {
    if (const auto value = whole_number<double>(text)) bits = std::bit_cast<uint64_t>(*value);
  }
  if (!bits) return std::nullopt;
  return Operand{.kind = is_single ? Operand::Kind::kFloat32 : Operand::Kind::kFloat64,
                 .value = static_cast<int64_t>(*bits)};
}

// 0 for a token that is no binary operator.
int precedence(std::string_view op) {
  if (op == "*" || op == "/") return 6;
  if (op == "+" || op == "-") return 5;
  if (op == "<<" || op == ">>") return 4;
  if (op == "&") return 3;
  if (op == "^") return 2;
  return op == "|" ? 1 : 0;
}

std::optional<uint64_t> apply(char op, uint64_t left, uint64_t right) {
  const auto signed_left = static_cast<int64_t>(left);
  switch (op) {
    case '*':
      return left * right;
    case '+':
      return left + right;
    case '-':
      return left - right;
    case '&':
      return left & right;
    case '^':
      return left ^ right;
    case '|':
      return left | right;
    case '<':
      return right < 64 ? std::optional(left << right) : std::nullopt;
    case '>':
      return right < 64 ? std::optional<uint64_t>(signed_left >> right) : std::nullopt;
    default:
      if (right == 0) return std::nullopt;
      return right == UINT64_MAX ? 0 - left : signed_left / static_cast<int64_t>(right);
  }
}

}  // namespace

void Tokens::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      const size_t end = rest_.find("*/", 2);
      if (end == kNone) return;  // The parser then stops at the '/'.
      length = end + 2;
    } else if (std::string_view(" \t\r\n").find(rest_[0]) == kNone) {
      return;
    }
    line_ += std::count(rest_.begin(), rest_.begin() + length, '\n');
    rest_.remove_prefix(length);
  }
}

size_t Tokens::word_length() const {
  const bool is_decimal = is_digit(rest_[0]) && !has_prefix(rest_, 'x') &&
                          !has_prefix(rest_, 'f') && !has_prefix(rest_, 'd');
  size_t length = 1;
  while (length < rest_.size()) {
    const char c = rest_[length];
    const bool is_exponent_sign = (c == '+' || c == '-') && lower(rest_[length - 1]) == 'e';
    if (is_word(c) || (is_decimal && (c == '.' || is_exponent_sign))) {
      ++length;
    } else if (rest_[0] == '.' && rest_.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return length;
}

Token Tokens::next() {
  const Token taken = current_;
  skip_blanks();
  Token::Kind kind = Token::Kind::kPunctuation;
  size_t length = 1;
  if (rest_.empty()) {
    kind = Token::Kind::kEnd;
    length = 0;
  } else if (is_word(rest_[0]) || rest_[0] == '%' || rest_[0] == '.') {
    kind = is_digit(rest_[0]) ? Token::Kind::kNumber : Token::Kind::kName;
    if (rest_[0] == '.') kind = Token::Kind::kDirective;
    length = word_length();
  } else if (rest_[0] == '"') {
    kind = Token::Kind::kString;
    length = std::min(rest_.find_first_of("\"\n", 1), rest_.size());
    if (rest_.substr(length).starts_with('"')) ++length;
  } else if (rest_.starts_with("<<") || rest_.starts_with(">>")) {
    length = 2;
  }
  current_ = {kind, rest_.substr(0, length), line_};
  rest_.remove_prefix(length);
  return taken;
}

bool Tokens::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

Status Tokens::expect(std::string_view text) {
  if (!accept(text)) return unexpected(fmt::format("'{}'", text));
  return {};
}

Result<std::string_view> Tokens::name() {
  if (!at(Token::Kind::kName)) return unexpected("a name");
  return next().text;
}

Result<uint64_t> Tokens::term(unsigned depth) {
  if (depth > kMaxNesting) return error("an expression is nested too deeply");
  if (accept("+")) return term(depth + 1);
  if (accept("-")) return 0 - REPRISE_TRY(term(depth + 1));
  if (accept("~")) return ~REPRISE_TRY(term(depth + 1));
  if (accept("(")) {
    const uint64_t value = REPRISE_TRY(expression(1, depth + 1));
    REPRISE_TRY(expect(")"));
    return value;
  }
  const std::optional<uint64_t> value = integer_literal(current_.text);
  if (!value) return unexpected("a number");
  next();
  return *value;
}

Result<uint64_t> Tokens::expression(int min_precedence, unsigned depth) {
  uint64_t value = REPRISE_TRY(term(depth));
  while (precedence(current_.text) >= min_precedence) {
    const std::string_view op = next().text;
    const auto result = apply(op[0], value, REPRISE_TRY(expression(precedence(op) + 1, depth)));
    if (!result) return error("an expression has no value");
    value = *result;
  }
  return value;
}

Result<int64_t> Tokens::integer() { return static_cast<int64_t>(REPRISE_TRY(expression(1, 0))); }

Result<uint64_t> Tokens::count(uint64_t limit) {
  const uint64_t value = REPRISE_TRY(expression(1, 0));
  if (value > limit) return error(fmt::format("{} is out of range", static_cast<int64_t>(value)));
  return value;
}

Result<Operand> Tokens::constant() {
  const Tokens start = *this;
  const bool is_negative = accept("-");
  if (std::optional<Operand> literal = float_literal(next())) {
    const int sign_bit = literal->kind == Operand::Kind::kFloat32 ? 31 : 63;
    literal->value ^= static_cast<int64_t>(uint64_t{is_negative} << sign_bit);
    return *literal;
  }
  *this = start;
  const int64_t value = REPRISE_TRY(integer());
  return Operand{.kind = Operand::Kind::kInteger, .value = value};
}

void Tokens::skip_line() {
  const uint32_t line = current_.line;
  while (!at(Token::Kind::kEnd) && current_.line == line) next();
}

Status Tokens::skip_past(std::string_view text) {
  while (!at(Token::Kind::kEnd) && !at(text)) next();
  return expect(text);
}

Status Tokens::charge(uint64_t size_bytes) {
  charged_bytes_ += size_bytes;
  if (charged_bytes_ <= binary::kMaxModuleBytes) return {};
  return Error{fmt::format("PTX line {}: the module needs over {} MiB of memory", current_.line,
                           binary::kMaxModuleBytes / kMiB),
               "split it into smaller modules"};
}

Error Tokens::error(std::string_view what) const { return error_at(current_.line, what); }

Error Tokens::unexpected(std::string_view wanted) const {
  if (at(Token::Kind::kEnd)) return error(fmt::format("expected {}, but the text ends", wanted));
  if (const auto byte = static_cast<unsigned char>(current_.text[0]); byte < ' ' || byte > '~') {
    return error(fmt::format("expected {}, found the byte {:#04x}", wanted, byte));
  }
  return error(fmt::format("expected {}, found '{}'", wanted, current_.text.substr(0, 40)));
}

Error error_at(uint32_t line, std::string_view what) {
  return {fmt::format("PTX line {}: {}", line, what), "check that ptxas accepts it"};
}

}  // namespace reprise::ptx
