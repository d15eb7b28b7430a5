// What the parts of the PTX parser share. Private to the parser.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "analysis/binary/ptx.h"
#include "analysis/binary/ptx_tokens.h"

namespace reprise::ptx {

// The variables and functions of the module so far. The keys point into the text.
using Symbols = std::unordered_map<std::string_view, Operand>;

// What the names of one declaration have in common: ".global .align 4 .v2 .f32".
struct Specifiers {
  Variable common;  // Its size is that of one element.
  unsigned vector_length = 1;
};

// One name of a declaration: "tile[32][33]".
struct Declarator {
  std::string_view name;
  Variable variable;
  // The sizes of the whole, of a row, and so on down to a scalar.
  std::vector<uint64_t> extents_bytes;
};

[[nodiscard]] bool is_space(std::string_view directive);
Result<Specifiers> parse_specifiers(Tokens& tokens);
Result<Declarator> parse_declarator(Tokens& tokens, const Specifiers& specifiers);
// What follows the '='. It also settles the size of an array that was declared without one.
Status parse_initialiser(Tokens& tokens, const Symbols& symbols, Declarator& declarator);

// From the opening brace to the closing one. The parameters and results must be there already.
Status parse_body(Tokens& tokens, const Symbols& symbols, Function& function);

}  // namespace reprise::ptx
