// The body of a function: scopes, labels, instructions and their operands.
#include <fmt/core.h>

#include <charconv>

#include "analysis/binary/ptx_parser.h"

namespace reprise::ptx {
namespace {

using Kind = Operand::Kind;
using TokenKind = Token::Kind;

// `.reg .b32 %r<8>` declares %r0 to %r7.
struct RegisterRange {
  uint64_t count;
  std::string type;
};

using Position = std::array<uint32_t, 3>;  // File, line and column.

struct Scope {
  uint32_t parent = 0;  // The outermost scope is its own parent.
  uint32_t depth = 0;
  std::unordered_map<std::string_view, Operand> names;
  std::unordered_map<std::string_view, RegisterRange> ranges;
};

class BodyParser {
 public:
  BodyParser(Tokens& tokens, const Symbols& symbols, Function& function)
      : tokens_(tokens), symbols_(symbols), function_(function) {}

  Status parse() {
    declare_formals(function_.params, Kind::kParam);
    declare_formals(function_.results, Kind::kResult);
    if (!tokens_.at("{")) return tokens_.unexpected("'{'");
    do {
      REPRISE_TRY(statement());
    } while (scope_ != 0);
    for (Instruction& instruction : function_.instructions) {
      for (Operand& operand : instruction.operands) REPRISE_TRY(resolve(operand, instruction.line));
    }
    for (auto& [list, target] : branch_targets_) {
      REPRISE_TRY(resolve(target, function_.line));
      function_.labels[list].targets.push_back(target.index);
    }
    return {};
  }

 private:
  Operand add_register(std::string name, const std::string& type) {
    const auto index = static_cast<uint32_t>(function_.registers.size());
    function_.registers.push_back({name, type});
    return {.kind = Kind::kRegister, .index = index, .name = std::move(name)};
  }

  void declare_formals(std::vector<Variable>& formals, Kind kind) {
    for (uint32_t i = 0; i < formals.size(); ++i) {
      Variable& formal = formals[i];
      Operand operand{.kind = kind, .index = i, .name = formal.name};
      if (formal.space == Space::kReg) {
        operand = add_register(formal.name, formal.type);
        formal.register_index = operand.index;
      }
      scopes_[0].names[formal.name] = std::move(operand);
    }
  }

  Status declare(std::string_view name, Operand operand) {
    if (!scopes_[scope_].names.emplace(name, std::move(operand)).second) {
      return tokens_.error(fmt::format("{} is declared twice", name));
    }
    return {};
  }

  Status statement() {
    if (tokens_.accept("{")) {
      const uint32_t depth = scopes_[scope_].depth + 1;
      if (depth > kMaxNesting) return tokens_.error("braces are nested too deeply");
      REPRISE_TRY(tokens_.charge(sizeof(Scope)));
      scopes_.push_back({.parent = scope_, .depth = depth});
      scope_ = scopes_.size() - 1;
    } else if (tokens_.accept("}")) {
      scope_ = scopes_[scope_].parent;
    } else if (tokens_.at(".loc")) {
      location();
    } else if (tokens_.at(".file")) {
      tokens_.skip_line();
    } else if (tokens_.at(".pragma")) {
      return tokens_.skip_past(";");
    } else if (tokens_.at(TokenKind::kDirective)) {
      return declaration();
    } else if (!tokens_.accept(";")) {
      return label_or_instruction();
    }
    return {};
  }

  // .loc FILE LINE COLUMN [, function_name LABEL, inlined_at FILE LINE COLUMN]
  void location() {
    std::array<Position, 2> positions{};
    size_t which = 0;
    size_t field = 0;
    for (const uint32_t line = tokens_.next().line;
         !tokens_.at(TokenKind::kEnd) && tokens_.peek().line == line;) {
      const Token token = tokens_.next();
      if (token.text == "inlined_at") std::tie(which, field) = std::pair(1, 0);
      if (token.kind != TokenKind::kNumber || field == 3) continue;
      std::from_chars(token.text.begin(), token.text.end(), positions[which][field++]);
    }
    const auto caller = which == 1 ? outermost_.find(positions[1]) : outermost_.end();
    source_ = caller != outermost_.end() ? caller->second
                                         : SourceLine{positions[which][0], positions[which][1]};
    if (which == 1) {
      outermost_[positions[0]] = source_;
    } else {
      outermost_.erase(positions[0]);
    }
    if (function_.source.line == 0) function_.source = source_;
  }

  Status declaration() {
    const Specifiers specifiers = REPRISE_TRY(parse_specifiers(tokens_));
    do {
      const bool is_register = specifiers.common.space == Space::kReg;
      REPRISE_TRY(is_register ? declare_register(specifiers) : declare_variable(specifiers));
    } while (tokens_.accept(","));
    return tokens_.expect(";");
  }

  Status declare_register(const Specifiers& specifiers) {
    const std::string& type = specifiers.common.type;
    const std::string_view name = REPRISE_TRY(tokens_.name());
    REPRISE_TRY(tokens_.charge(specifiers.vector_length *
                               (sizeof(Register) + sizeof(Operand) + 2 * name.size())));
    if (specifiers.vector_length > 1) {
      Operand vector{.kind = Kind::kVector};
      for (unsigned i = 0; i < specifiers.vector_length; ++i) {
        vector.elements.push_back(add_register(fmt::format("{}.{}", name, i), type));
      }
      return declare(name, std::move(vector));
    }
    if (!tokens_.accept("<")) return declare(name, add_register(std::string(name), type));
    const uint64_t count = REPRISE_TRY(tokens_.count(UINT32_MAX));
    scopes_[scope_].ranges[name] = {count, type};
    return tokens_.expect(">");
  }

  Status declare_variable(const Specifiers& specifiers) {
    Declarator declarator = REPRISE_TRY(parse_declarator(tokens_, specifiers));
    if (tokens_.accept("=")) REPRISE_TRY(parse_initialiser(tokens_, symbols_, declarator));
    const auto index = static_cast<uint32_t>(function_.variables.size());
    function_.variables.push_back(std::move(declarator.variable));
    return declare(declarator.name,
                   {.kind = Kind::kVariable, .index = index, .name = std::string(declarator.name)});
  }

  Status label(std::string_view name) {
    const auto index = static_cast<uint32_t>(function_.labels.size());
    function_.labels.push_back({std::string(name), uint32_t(function_.instructions.size())});
    REPRISE_TRY(declare(name, {.kind = Kind::kLabel, .index = index, .name = std::string(name)}));
    if (tokens_.at(".callprototype") || tokens_.at(".calltargets")) return tokens_.skip_past(";");
    if (!tokens_.accept(".branchtargets")) return {};
    do {
      REPRISE_TRY(tokens_.charge(sizeof(Operand)));
      branch_targets_.emplace_back(index, label_reference(REPRISE_TRY(tokens_.name())));
    } while (tokens_.accept(","));
    return tokens_.expect(";");
  }

  Status label_or_instruction() {
    REPRISE_TRY(tokens_.charge(sizeof(Instruction)));
    Instruction instruction{.line = tokens_.peek().line, .source = source_};
    if (tokens_.accept("@")) {
      instruction.guard = REPRISE_TRY(operand(0));
      if (instruction.guard->kind != Kind::kRegister)
        return tokens_.error("a guard is no register");
    }
    const std::string_view name = REPRISE_TRY(tokens_.name());
    if (!instruction.guard && tokens_.accept(":")) return label(name);

    instruction.opcode = name;
    while (tokens_.at(TokenKind::kDirective)) {
      REPRISE_TRY(tokens_.charge(sizeof(std::string)));
      instruction.modifiers.emplace_back(tokens_.next().text.substr(1));
    }
    in_call_ = name == "call";
    instruction.operands = REPRISE_TRY(operands_until(";", 0));
    function_.instructions.push_back(std::move(instruction));
    return {};
  }

  Result<std::vector<Operand>> operands_until(std::string_view end, unsigned depth) {
    std::vector<Operand> operands;
    while (!tokens_.accept(end)) {
      if (!operands.empty() && !tokens_.accept(",")) {
        return tokens_.unexpected(fmt::format("',' or '{}'", end));
      }
      Operand next = REPRISE_TRY(operand(depth));
      if (tokens_.accept("|")) {
        Operand second = REPRISE_TRY(operand(depth));
        // A braced list would copy both, which is quadratic in nested pairs.
        Operand pair{.kind = Kind::kPair};
        pair.elements.push_back(std::move(next));
        pair.elements.push_back(std::move(second));
        next = std::move(pair);
      }
      operands.push_back(std::move(next));
    }
    return operands;
  }

  Result<Operand> group(Kind kind, std::string_view end, unsigned depth) {
    Operand operand{.kind = kind};
    operand.elements = REPRISE_TRY(operands_until(end, depth + 1));
    if (kind != Kind::kList && operand.elements.empty()) return tokens_.error("an empty operand");
    return operand;
  }

  Result<Operand> address(unsigned depth) {
    Operand address = REPRISE_TRY(group(Kind::kAddress, "]", depth));
    Operand& base = address.elements[0];
    if (base.kind != Kind::kInteger) std::swap(address.value, base.value);
    return address;
  }

  Result<Operand> operand(unsigned depth) {
    if (depth > kMaxNesting) return tokens_.error("an operand is nested too deeply");
    REPRISE_TRY(tokens_.charge(sizeof(Operand)));
    if (tokens_.accept("[")) return address(depth);
    if (tokens_.accept("{")) return group(Kind::kVector, "}", depth);
    if (in_call_ && tokens_.accept("(")) return group(Kind::kList, ")", depth);
    if (tokens_.accept("_")) return Operand{.kind = Kind::kSink};
    const bool negated = tokens_.accept("!");
    if (!negated && (!tokens_.at(TokenKind::kName) || tokens_.at("WARP_SZ"))) {
      return tokens_.constant();
    }
    Operand named = REPRISE_TRY(named_operand());
    for (const Operand& element : named.elements) {
      REPRISE_TRY(tokens_.charge(sizeof element + element.name.size()));
    }
    named.negated = negated;
    if (tokens_.at("+") || tokens_.at("-")) {
      if (named.kind == Kind::kRegister && depth == 0) return tokens_.unexpected("',' or ';'");
      named.value = REPRISE_TRY(tokens_.integer());
    }
    return named;
  }

  Result<Operand> named_operand() {
    const std::string_view name = REPRISE_TRY(tokens_.name());
    const std::string_view suffix = tokens_.at(TokenKind::kDirective) ? tokens_.next().text : "";
    std::optional<Operand> found = find(name);
    if (!found || found->kind == Kind::kLabel) {
      if (found || !name.starts_with('%')) return label_reference(name);
      found = {.kind = Kind::kSpecial, .name = std::string(name.substr(1))};
    }
    if (found->kind == Kind::kVector && !suffix.empty()) {
      const size_t at = std::string_view(".x.y.z.w.r.g.b.a").find(suffix);
      const size_t element = at / 2 % 4;
      if (suffix.size() != 2 || at == std::string_view::npos || element >= found->elements.size()) {
        return tokens_.error(fmt::format("{} has no element {}", name, suffix));
      }
      return found->elements[element];
    }
    found->name += suffix;
    return std::move(*found);
  }

  std::optional<Operand> find(std::string_view name) {
    for (uint32_t at = scope_; true; at = scopes_[at].parent) {
      Scope& scope = scopes_[at];
      if (const auto it = scope.names.find(name); it != scope.names.end()) return it->second;
      if (const RegisterRange* range = range_of(scope, name)) {
        return scope.names[name] = add_register(std::string(name), range->type);
      }
      if (at == 0) break;
    }
    const auto symbol = symbols_.find(name);
    return symbol == symbols_.end() ? std::nullopt : std::optional(symbol->second);
  }

  static const RegisterRange* range_of(const Scope& scope, std::string_view name) {
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    const auto range = scope.ranges.find(name.substr(0, digits));
    uint64_t number = UINT64_MAX;
    std::from_chars(name.data() + digits, name.data() + name.size(), number);
    return range != scope.ranges.end() && number < range->second.count ? &range->second : nullptr;
  }

  // A label may be used before it is defined, so until resolve() the index is that of the scope.
  [[nodiscard]] Operand label_reference(std::string_view name) const {
    return {.kind = Kind::kLabel, .index = scope_, .name = std::string(name)};
  }

  Status resolve(Operand& operand, uint32_t line) {
    for (Operand& element : operand.elements) REPRISE_TRY(resolve(element, line));
    if (operand.kind != Kind::kLabel) return {};
    scope_ = operand.index;
    const std::optional<Operand> label = find(operand.name);
    if (!label || label->kind != Kind::kLabel) {
      return error_at(line, fmt::format("{} is not declared", operand.name));
    }
    operand.index = label->index;
    return {};
  }

  Tokens& tokens_;
  const Symbols& symbols_;
  Function& function_;
  std::vector<Scope> scopes_{1};  // The first holds the parameters.
  uint32_t scope_ = 0;
  SourceLine source_;
  std::map<Position, SourceLine> outermost_;  // Of the latest inlined code at each position.
  bool in_call_ = false;                      // Elsewhere a parenthesis starts an expression.
  std::vector<std::pair<uint32_t, Operand>> branch_targets_;
};

}  // namespace

Status parse_body(Tokens& tokens, const Symbols& symbols, Function& function) {
  return BodyParser(tokens, symbols, function).parse();
}

}  // namespace reprise::ptx
