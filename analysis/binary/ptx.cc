#include "analysis/binary/ptx.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "analysis/binary/ptx_parser.h"

namespace reprise::ptx {
namespace {

// The number that `text` starts with, or 0.
unsigned leading_number(std::string_view text) {
  unsigned number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

class ModuleParser {
 public:
  explicit ModuleParser(std::string_view text) : tokens_(text) {}

  Result<Module> parse() {
    REPRISE_TRY(header());
    while (!tokens_.at(Token::Kind::kEnd)) REPRISE_TRY(statement());
    for (const auto& [alias, original] : aliases_) {
      REPRISE_TRY(tokens_.charge(costs_bytes_[original]));
      costs_bytes_[alias] = costs_bytes_[original];
      Function copy = module_.functions[original];
      copy.name = module_.functions[alias].name;
      module_.functions[alias] = std::move(copy);
    }
    return std::move(module_);
  }

 private:
  Status header() {
    REPRISE_TRY(tokens_.expect(".version"));
    if (!tokens_.at(Token::Kind::kNumber)) return tokens_.unexpected("a version");
    const std::string_view version = tokens_.next().text;
    module_.version =
        10 * leading_number(version) + leading_number(version.substr(version.find('.') + 1));
    REPRISE_TRY(tokens_.expect(".target"));
    do {
      const std::string_view target = REPRISE_TRY(tokens_.name());
      if (target.starts_with("sm_")) module_.arch = leading_number(target.substr(3));
    } while (tokens_.accept(","));
    if (tokens_.accept(".address_size")) module_.address_bits = REPRISE_TRY(tokens_.count(64));
    return {};
  }

  Status statement() {
    if (tokens_.at(".file")) return file();
    if (tokens_.at(".loc")) {
      tokens_.skip_line();
      return {};
    }
    if (tokens_.accept(".section")) return section();
    if (tokens_.at(".pragma")) return tokens_.skip_past(";");
    if (tokens_.accept(".alias")) return alias();
    if (tokens_.accept(";")) return {};
    const bool is_extern = tokens_.accept(".extern");
    if (tokens_.at(".visible") || tokens_.at(".weak") || tokens_.at(".common")) tokens_.next();
    return tokens_.at(".entry") || tokens_.at(".func") ? function() : variables(is_extern);
  }

  Status file() {
    Tokens rest = tokens_;
    tokens_.skip_line();
    rest.next();
    const Result<uint64_t> number = rest.count(UINT32_MAX);
    const std::string_view quoted = rest.peek().text;
    if (number && rest.at(Token::Kind::kString) && quoted.size() > 2 && quoted.size() < PATH_MAX) {
      module_.files[*number] = quoted.substr(1, quoted.size() - 2);
    }
    return {};
  }

  Status section() {
    const std::string_view name = tokens_.peek().text;
    if (name != ".debug_info" && name != ".debug_abbrev") return tokens_.skip_past("}");
    Bytes& bytes = name == ".debug_info" ? module_.debug_info : module_.debug_abbrev;
    unsigned size = 0;
    while (!tokens_.at(Token::Kind::kEnd) && !tokens_.at("}")) {
      const Token token = tokens_.next();
      const bool is_directive = token.kind == Token::Kind::kDirective;
      const unsigned new_size = is_directive ? type_size_bytes(token.text.substr(1)) : 0;
      if (new_size != 0) size = std::min(new_size, 8U);
      if (new_size == 0 && token.text != ",") continue;
      uint64_t value = 0;
      if (tokens_.at(Token::Kind::kNumber)) value = REPRISE_TRY(tokens_.integer());
      const ByteView stored = std::as_bytes(std::span(&value, 1)).first(size);
      bytes.insert(bytes.end(), stored.begin(), stored.end());
      REPRISE_TRY(tokens_.charge(size));
    }
    return tokens_.expect("}");
  }

  // The index in `entries` of what is called `name`, which an earlier declaration may have made.
  template <typename Entry>
  Result<uint32_t> declare(std::string_view name, Operand::Kind kind, std::vector<Entry>& entries) {
    const Operand fresh{.kind = kind, .index = uint32_t(entries.size()), .name = std::string(name)};
    const auto [symbol, is_new] = symbols_.emplace(name, fresh);
    if (symbol->second.kind != kind) return declared_twice(name);
    if (is_new) entries.emplace_back();
    return symbol->second.index;
  }

  [[nodiscard]] Error declared_twice(std::string_view name) const {
    return tokens_.error(fmt::format("{} is declared twice", name));
  }

  Status variables(bool is_extern) {
    Specifiers specifiers = REPRISE_TRY(parse_specifiers(tokens_));
    specifiers.common.is_extern = is_extern;
    do {
      Declarator declarator = REPRISE_TRY(parse_declarator(tokens_, specifiers));
      const uint32_t index =
          REPRISE_TRY(declare(declarator.name, Operand::Kind::kModuleVariable, module_.variables));
      if (tokens_.accept("=")) REPRISE_TRY(parse_initialiser(tokens_, symbols_, declarator));
      Variable& entry = module_.variables[index];
      if (entry.name.empty() || entry.is_extern) {
        entry = std::move(declarator.variable);
      } else if (!is_extern) {
        return declared_twice(declarator.name);
      }
    } while (tokens_.accept(","));
    return tokens_.expect(";");
  }

  Result<std::vector<Variable>> formals() {
    std::vector<Variable> formals;
    if (!tokens_.accept("(")) return formals;
    while (!tokens_.accept(")")) {
      if (!formals.empty()) REPRISE_TRY(tokens_.expect(","));
      const Specifiers specifiers = REPRISE_TRY(parse_specifiers(tokens_));
      formals.push_back(REPRISE_TRY(parse_declarator(tokens_, specifiers)).variable);
    }
    return formals;
  }

  // Directives between the parameters and the body.
  Status tuning(Function& function) {
    while (tokens_.at(Token::Kind::kDirective)) {
      const std::string_view directive = tokens_.next().text;
      if (directive == ".pragma") REPRISE_TRY(tokens_.skip_past(";"));
      std::array<uint32_t, 3> values = {1, 1, 1};
      for (uint32_t& value : values) {
        if (tokens_.at(Token::Kind::kNumber)) value = REPRISE_TRY(tokens_.count(UINT32_MAX));
        if (!tokens_.accept(",")) break;
      }
      if (directive == ".maxntid") function.max_threads = values;
      if (directive == ".reqntid") function.required_threads = values;
      function.blocks_are_clusters |= directive == ".blocksareclusters";
    }
    return {};
  }

  Status function() {
    const uint64_t charged_before = tokens_.charged_bytes();
    const char* const start = tokens_.peek().text.data();
    REPRISE_TRY(tokens_.charge(sizeof(Function)));
    Function function{.line = tokens_.peek().line};
    function.is_kernel = tokens_.next().text == ".entry";
    function.results = REPRISE_TRY(formals());
    const std::string_view name = REPRISE_TRY(tokens_.name());
    function.name = name;
    function.params = REPRISE_TRY(formals());
    REPRISE_TRY(tuning(function));
    const uint32_t index = REPRISE_TRY(declare(name, Operand::Kind::kFunction, module_.functions));
    Function& entry = module_.functions[index];
    function.has_body = !tokens_.accept(";");
    if (function.has_body && entry.has_body) return declared_twice(name);
    if (function.has_body) REPRISE_TRY(parse_body(tokens_, symbols_, function));
    // Names are not charged for, since the text holds each once. An alias would repeat them.
    costs_bytes_[index] +=
        tokens_.charged_bytes() - charged_before + (tokens_.peek().text.data() - start);
    if (!entry.has_body) entry = std::move(function);
    return {};
  }

  Result<uint32_t> function_index() {
    const auto symbol = symbols_.find(tokens_.peek().text);
    if (symbol == symbols_.end() || symbol->second.kind != Operand::Kind::kFunction) {
      return tokens_.unexpected("a function");
    }
    tokens_.next();
    return symbol->second.index;
  }

  Status alias() {
    const uint32_t alias = REPRISE_TRY(function_index());
    REPRISE_TRY(tokens_.expect(","));
    aliases_.emplace_back(alias, REPRISE_TRY(function_index()));
    return tokens_.expect(";");
  }

  Tokens tokens_;
  Module module_;
  Symbols symbols_;
  std::vector<std::pair<uint32_t, uint32_t>> aliases_;
  std::map<uint32_t, uint64_t> costs_bytes_;  // Of a copy of each function.
};

}  // namespace

bool Instruction::has(std::string_view modifier) const {
  return std::find(modifiers.begin(), modifiers.end(), modifier) != modifiers.end();
}

std::string Instruction::mnemonic() const {
  std::string text = opcode;
  for (const std::string& modifier : modifiers) text.append(".").append(modifier);
  return text;
}

const Function* Module::find_function(std::string_view name) const {
  for (const Function& function : functions) {
    if (function.name == name) return &function;
  }
  return nullptr;
}

std::string Module::source_text(SourceLine source) const {
  const auto file = files.find(source.file);
  if (source.line == 0 || file == files.end()) return {};
  return fmt::format("{}:{}", file->second, source.line);
}

Result<Module> parse(std::string_view text) {
  if (text.size() > binary::kMaxPtxBytes) return binary::ptx_too_long();
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  return ModuleParser(text.substr(0, text.find_last_not_of('\0') + 1)).parse();
}

unsigned type_size_bytes(std::string_view type) {
  static constexpr std::pair<std::string_view, unsigned> kSizes[] = {
      {"pred", 1},   {"b8", 1},   {"u8", 1},  {"s8", 1},  {"b16", 2}, {"u16", 2}, {"s16", 2},
      {"f16", 2},    {"bf16", 2}, {"b32", 4}, {"u32", 4}, {"s32", 4}, {"f32", 4}, {"f16x2", 4},
      {"bf16x2", 4}, {"tf32", 4}, {"b64", 8}, {"u64", 8}, {"s64", 8}, {"f64", 8}, {"b128", 16}};
  for (const auto& [name, size] : kSizes) {
    if (name == type) return size;
  }
  return 0;
}

Layout pack(const std::vector<Variable>& variables) {
  Layout layout;
  for (const Variable& variable : variables) {
    layout.offsets.push_back(round_up(layout.size_bytes, variable.alignment));
    layout.size_bytes = layout.offsets.back() + variable.size_bytes;
  }
  return layout;
}

}  // namespace reprise::ptx
