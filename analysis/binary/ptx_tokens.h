// The tokens of PTX text, and the constants that are made of them. Private to the parser.
#pragma once

#include <cstdint>
#include <string_view>

#include "analysis/binary/limits.h"
#include "analysis/binary/ptx.h"
#include "common/base/result.h"

namespace reprise::ptx {

using binary::kMaxNesting;

struct Token {
  enum class Kind { kEnd, kName, kDirective, kNumber, kString, kPunctuation };
  Kind kind = Kind::kEnd;
  std::string_view text;  // A directive or modifier includes its '.'.
  uint32_t line = 1;
};

class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { next(); }

  [[nodiscard]] const Token& peek() const { return current_; }
  [[nodiscard]] bool at(Token::Kind kind) const { return current_.kind == kind; }
  [[nodiscard]] bool at(std::string_view text) const { return current_.text == text; }
  Token next();
  // Takes the next token if it is `text`.
  bool accept(std::string_view text);
  Status expect(std::string_view text);
  Result<std::string_view> name();

  // A floating-point literal or an integer expression, as an operand.
  Result<Operand> constant();
  Result<int64_t> integer();
  // An integer from 0 to `limit`.
  Result<uint64_t> count(uint64_t limit);

  // For the directives that end with their line.
  void skip_line();
  // Up to and including `text`.
  Status skip_past(std::string_view text);

  // Counts memory that the module will hold, before it is taken.
  Status charge(uint64_t size_bytes);
  [[nodiscard]] uint64_t charged_bytes() const { return charged_bytes_; }

  [[nodiscard]] Error error(std::string_view what) const;
  [[nodiscard]] Error unexpected(std::string_view wanted) const;

 private:
  void skip_blanks();
  [[nodiscard]] size_t word_length() const;
  Result<uint64_t> expression(int min_precedence, unsigned depth);
  Result<uint64_t> term(unsigned depth);

  std::string_view rest_;
  uint32_t line_ = 1;
  Token current_;
  uint64_t charged_bytes_ = 0;
};

[[nodiscard]] Error error_at(uint32_t line, std::string_view what);

}  // namespace reprise::ptx
