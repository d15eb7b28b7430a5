// Declarations of variables, and their initialisers.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "analysis/binary/ptx_parser.h"

namespace reprise::ptx {
namespace {

constexpr uint64_t kMaxVariableBytes = 1024 * kGiB;

std::optional<Space> space_named(std::string_view directive) {
  if (directive == ".global") return Space::kGlobal;
  if (directive == ".const") return Space::kConst;
  if (directive == ".shared") return Space::kShared;
  if (directive == ".local") return Space::kLocal;
  if (directive == ".param") return Space::kParam;
  if (directive == ".reg") return Space::kReg;
  return std::nullopt;
}

Result<uint32_t> parse_alignment(Tokens& tokens) {
  const uint64_t alignment = REPRISE_TRY(tokens.count(kGiB));
  if (!std::has_single_bit(alignment)) return tokens.error("an alignment is not a power of two");
  return static_cast<uint32_t>(alignment);
}

Status parse_specifier(Tokens& tokens, Specifiers& specifiers) {
  Variable& common = specifiers.common;
  const std::string_view word = tokens.peek().text.substr(1);
  const bool is_handle = word == "texref" || word == "surfref" || word == "samplerref";
  if (tokens.accept(".align")) {
    common.alignment = REPRISE_TRY(parse_alignment(tokens));
  } else if (tokens.accept(".attribute")) {
    REPRISE_TRY(tokens.expect("("));
    common.is_managed = tokens.at(".managed");
    REPRISE_TRY(tokens.skip_past(")"));
  } else if (tokens.accept(".ptr")) {
    // The space and alignment that follow are those of what is pointed to.
    if (is_space(tokens.peek().text)) tokens.next();
    if (tokens.accept(".align")) REPRISE_TRY(parse_alignment(tokens));
  } else if (word == "v2" || word == "v4" || word == "v8") {
    specifiers.vector_length = tokens.next().text[2] - '0';
  } else if (type_size_bytes(word) != 0 || is_handle) {
    common.type = word;
    common.size_bytes = is_handle ? sizeof(uint64_t) : type_size_bytes(word);
    tokens.next();
  } else {
    return tokens.unexpected("a type");
  }
  return {};
}

// The bits of `constant` in a variable of `type`.
uint64_t bits_as(const Operand& constant, std::string_view type) {
  if (type != "f32" && type != "f64") return constant.value;
  if (type == "f32" && constant.kind == Operand::Kind::kFloat32) return constant.value;
  auto value = std::bit_cast<double>(constant.value);
  if (constant.kind == Operand::Kind::kInteger) value = static_cast<double>(constant.value);
  if (constant.kind == Operand::Kind::kFloat32) {
    value = std::bit_cast<float>(static_cast<uint32_t>(constant.value));
  }
  if (type == "f32") return std::bit_cast<uint32_t>(static_cast<float>(value));
  return std::bit_cast<uint64_t>(value);
}

class Initialiser {
 public:
  Initialiser(Tokens& tokens, const Symbols& symbols, Declarator& declarator)
      : tokens_(tokens),
        symbols_(symbols),
        variable_(declarator.variable),
        extents_(declarator.extents_bytes) {}

  // The part at `offset` whose size is extents_[level].
  Status parse(size_t level, uint64_t offset) {
    if (level + 1 == extents_.size()) return scalar(offset);
    REPRISE_TRY(tokens_.expect("{"));
    const bool is_unsized = extents_[level] == 0;
    uint64_t used = 0;
    while (!tokens_.accept("}")) {
      if (used != 0) REPRISE_TRY(tokens_.expect(","));
      if (!is_unsized && used >= extents_[level]) return tokens_.error("too many initial values");
      REPRISE_TRY(parse(level + 1, offset + used));
      used += extents_[level + 1];
    }
    if (is_unsized) variable_.size_bytes = used;
    return {};
  }

 private:
  Status scalar(uint64_t offset) {
    const uint64_t size = extents_.back();
    // Counted twice, since a vector that grows is for a moment held twice.
    REPRISE_TRY(tokens_.charge(2 * (offset + size - variable_.initial.size())));
    variable_.initial.resize(offset + size);
    if (tokens_.at(Token::Kind::kName)) return address({.offset = offset});

    const Operand constant = REPRISE_TRY(tokens_.constant());
    const uint64_t bits = bits_as(constant, variable_.type);
    if (tokens_.accept("(")) {
      const unsigned byte = std::countr_zero(bits) / 8;
      if (byte > 7 || bits != uint64_t{0xff} << (8 * byte)) return tokens_.error("a bad byte mask");
      REPRISE_TRY(address({.offset = offset, .byte = byte}));
      return tokens_.expect(")");
    }
    std::memcpy(&variable_.initial[offset], &bits, std::min(size, sizeof bits));
    return {};
  }

  Status address(Relocation relocation) {
    if (!relocation.byte && extents_.back() != sizeof(uint64_t)) {
      return tokens_.error("an address needs 64 bits");
    }
    relocation.generic = tokens_.accept("generic");
    if (relocation.generic) REPRISE_TRY(tokens_.expect("("));
    const auto symbol = symbols_.find(tokens_.peek().text);
    if (symbol == symbols_.end()) return tokens_.unexpected("a declared name");
    tokens_.next();
    relocation.target = symbol->second;
    if (relocation.generic) REPRISE_TRY(tokens_.expect(")"));
    if (tokens_.at("+") || tokens_.at("-"))
      relocation.target.value = REPRISE_TRY(tokens_.integer());
    REPRISE_TRY(tokens_.charge(sizeof relocation));
    variable_.relocations.push_back(std::move(relocation));
    return {};
  }

  Tokens& tokens_;
  const Symbols& symbols_;
  Variable& variable_;
  const std::vector<uint64_t>& extents_;
};

}  // namespace

bool is_space(std::string_view directive) { return space_named(directive).has_value(); }

Result<Specifiers> parse_specifiers(Tokens& tokens) {
  const std::optional<Space> space = space_named(tokens.peek().text);
  if (!space) return tokens.unexpected("a declaration");
  tokens.next();
  Specifiers specifiers{.common = {.space = *space, .alignment = 0}};
  while (tokens.at(Token::Kind::kDirective)) REPRISE_TRY(parse_specifier(tokens, specifiers));
  Variable& common = specifiers.common;
  if (common.type.empty()) return tokens.unexpected("a type");
  if (common.alignment == 0) common.alignment = common.size_bytes * specifiers.vector_length;
  return specifiers;
}

Result<Declarator> parse_declarator(Tokens& tokens, const Specifiers& specifiers) {
  REPRISE_TRY(tokens.charge(sizeof(Variable) + sizeof(Operand)));
  Declarator declarator{.variable = specifiers.common};
  Variable& variable = declarator.variable;
  variable.name = declarator.name = REPRISE_TRY(tokens.name());
  std::vector<uint64_t> lengths;
  while (tokens.accept("[")) {
    const uint64_t length = tokens.at("]") ? 0 : REPRISE_TRY(tokens.count(kMaxVariableBytes));
    if (length == 0 && !lengths.empty()) return tokens.error("an inner dimension has no size");
    if (lengths.size() == kMaxNesting) return tokens.error("too many dimensions");
    lengths.push_back(length);
    REPRISE_TRY(tokens.expect("]"));
  }
  variable.is_array = !lengths.empty();
  if (specifiers.vector_length > 1) lengths.push_back(specifiers.vector_length);

  declarator.extents_bytes = {variable.size_bytes};
  for (; !lengths.empty(); lengths.pop_back()) {
    if (lengths.back() > kMaxVariableBytes / variable.size_bytes) {
      return tokens.error(fmt::format("{} is too large", variable.name));
    }
    variable.size_bytes *= lengths.back();
    declarator.extents_bytes.insert(declarator.extents_bytes.begin(), variable.size_bytes);
  }
  return declarator;
}

Status parse_initialiser(Tokens& tokens, const Symbols& symbols, Declarator& declarator) {
  return Initialiser(tokens, symbols, declarator).parse(0, 0);
}

}  // namespace reprise::ptx
