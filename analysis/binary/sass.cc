#include "analysis/binary/sass.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>

namespace reprise::sass {
namespace {

using Kind = Operand::Kind;
constexpr size_t kNowhere = std::string_view::npos;

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r")));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

// Removes the text up to the first of the separators, and that too.
std::string_view take_until(std::string_view& text, std::string_view separators) {
  const std::string_view taken = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

std::optional<uint64_t> number(std::string_view text, int base) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

std::optional<int64_t> integer(std::string_view text) {
  const bool is_negative = skip(text, "-");
  const auto value = skip(text, "0x") ? number(text, 16) : std::nullopt;
  return value ? std::optional<int64_t>(is_negative ? -*value : *value) : std::nullopt;
}

bool is_real(std::string_view text) {
  if (!skip(text, "-")) skip(text, "+");
  if (text == "INF" || text == "QNAN" || text == "SNAN") return true;
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0 &&
         text.find_first_not_of("0123456789.e+-") == kNowhere;
}

bool read_register(std::string_view text, Operand& operand) {
  const bool is_uniform = skip(text, "U");
  const bool is_predicate = skip(text, "P");
  if (!is_predicate && !skip(text, "R")) return false;
  const auto index = number(text, 10);
  if (index ? *index >= (is_predicate ? 7 : 255) : text != (is_predicate ? "T" : "Z")) return false;
  const Slot first = is_predicate ? (is_uniform ? kUniformPredicates : kPredicates)
                                  : (is_uniform ? kUniform : kGeneral);
  operand.kind = is_predicate ? Kind::kPredicate : Kind::kRegister;
  operand.slot = index ? first + *index : kFixed;
  return true;
}

std::string suffix_of(std::string_view text) {
  std::string suffix;
  while (!text.empty()) {
    const std::string_view part = take_until(text, ".|");
    if (!part.empty() && part != "reuse") (suffix += suffix.empty() ? "" : ".") += part;
  }
  return suffix;
}

// Up to and with the closing bracket.
bool read_sum(std::string_view& text, Operand& operand) {
  if (text.find(']') == kNowhere) return false;
  for (std::string_view sum = take_until(text, "]"); !sum.empty();) {
    std::string_view term = take_until(sum, "+");
    if (const auto value = integer(term)) {
      operand.value = static_cast<int64_t>(static_cast<uint64_t>(operand.value) + *value);
      continue;
    }
    Operand& part = operand.parts.emplace_back();
    if (!read_register(take_until(term, "."), part) || part.kind != Kind::kRegister) return false;
    part.suffix = suffix_of(term);
  }
  return true;
}

bool read_bracketed(std::string_view& text, Operand& operand) {
  const std::string_view head = take_until(text, "[");
  if (head == "c") {
    const auto bank = integer(take_until(text, "]"));
    if (!bank || *bank < 0 || *bank > UINT8_MAX) return false;
    operand.kind = Kind::kConstant;
    operand.bank = *bank;
    text = trimmed(text);
    return skip(text, "[") && read_sum(text, operand);
  }
  operand.kind = head.empty() ? Kind::kAddress : Kind::kName;
  operand.name = head;
  if (!read_sum(text, operand)) return false;
  if (head != "desc" || !skip(text, "[")) return true;
  // The descriptor before an address only says how to cache.
  operand = {Kind::kAddress};
  return read_sum(text, operand);
}

Operand read_operand(std::string_view whole) {
  std::string_view text = whole;
  if (const auto value = integer(text)) return {.kind = Kind::kInteger, .value = *value};
  if (is_real(text)) return {.kind = Kind::kReal, .name = std::string(text)};
  if (text.ends_with(")") && skip(text, "`("))
    return {.kind = Kind::kLabel, .name = std::string(text.substr(0, text.size() - 1))};
  Operand operand;
  operand.negated = skip(text, "-");
  operand.inverted = skip(text, "~") || skip(text, "!");
  operand.absolute = skip(text, "|");
  const bool is_known = text.find('[') != kNowhere ? read_bracketed(text, operand)
                                                   : read_register(take_until(text, ".|"), operand);
  if (!is_known) return {.name = std::string(whole)};
  operand.suffix = suffix_of(text);
  return operand;
}

// Operands are parted by commas, or by spaces outside brackets.
std::string_view take_operand(std::string_view& text) {
  size_t size = 0;
  for (int depth = 0; size < text.size(); ++size) {
    const char next = text[size];
    depth += next == '(' || next == '[' ? 1 : next == ')' || next == ']' ? -1 : 0;
    if (depth <= 0 && (next == ',' || (next == ' ' && !text.substr(size).starts_with(" [")))) break;
  }
  const std::string_view taken = text.substr(0, size);
  text = trimmed(text.substr(std::min(text.size(), size + 1)));
  return taken;
}

std::optional<Instruction> read_instruction(std::string_view text) {
  Instruction instruction;
  const auto offset = number(take_until(text, "*"), 16);
  if (!offset || *offset > UINT32_MAX || !skip(text, "/") || !text.ends_with(";"))
    return std::nullopt;
  instruction.offset = *offset;
  text = trimmed(text.substr(0, text.size() - 1));
  if (skip(text, "@")) instruction.guard = read_operand(take_until(text, " "));
  text = trimmed(text);
  std::string_view mnemonic = take_until(text, " ");
  instruction.opcode = take_until(mnemonic, ".");
  while (!mnemonic.empty()) instruction.modifiers.emplace_back(take_until(mnemonic, "."));
  for (text = trimmed(text); !text.empty();) {
    std::string_view operand = take_operand(text);
    if (skip(operand, "(*\"BRANCH_TARGETS ")) {
      for (operand = take_until(operand, "\""); !operand.empty();)
        instruction.targets.emplace_back(trimmed(take_until(operand, ",")));
    } else if (!operand.empty() && !operand.starts_with("(*")) {
      instruction.operands.push_back(read_operand(operand));
    }
  }
  if (instruction.guard.kind != Kind::kPredicate || instruction.opcode.empty()) return std::nullopt;
  return instruction;
}

// Of 'File "a.h", line 3 inlined at "b.cu", line 9', the last.
std::string source_of(std::string_view comment) {
  constexpr std::string_view kBetween = "\", line ";
  const size_t end = comment.rfind(kBetween);
  if (end == kNowhere || end == 0) return {};
  const size_t begin = comment.rfind('"', end - 1) + 1;
  return fmt::format("{}:{}", comment.substr(begin, end - begin),
                     comment.substr(end + kBetween.size()));
}

}  // namespace

bool Instruction::has(std::string_view modifier) const {
  return std::ranges::find(modifiers, modifier) != modifiers.end();
}

bool Instruction::has_any(std::initializer_list<std::string_view> wanted) const {
  return std::ranges::any_of(wanted, [&](std::string_view it) { return has(it); });
}

bool Instruction::has_only(std::initializer_list<std::string_view> allowed) const {
  return std::ranges::all_of(modifiers, [&](const std::string& it) {
    return std::ranges::find(allowed, it) != allowed.end();
  });
}

std::string Instruction::mnemonic() const {
  std::string text = opcode;
  for (const std::string& modifier : modifiers) (text += '.') += modifier;
  return text;
}

std::map<std::string, std::string> split_listing(std::string_view listing) {
  std::map<std::string, std::string> functions;
  std::string* current = nullptr;
  while (!listing.empty()) {
    std::string_view line = trimmed(take_until(listing, "\n"));
    if (skip(line, ".section\t") || skip(line, ".section ")) {
      line = trimmed(line);
      current = skip(line, ".text.") ? &functions[std::string(take_until(line, ","))] : nullptr;
    } else if (current != nullptr) {
      (*current += line) += '\n';
    }
  }
  return functions;
}

Result<Function> parse(std::string_view text) {
  Function function;
  std::map<std::string, uint32_t> sources{{"", 0}};
  uint32_t source = 0;
  while (!text.empty()) {
    const std::string_view whole = trimmed(take_until(text, "\n"));
    std::string_view line = whole;
    if (skip(line, "//## ")) {
      const auto [entry, is_new] = sources.try_emplace(source_of(line), sources.size());
      if (is_new) function.sources.push_back(entry->first);
      source = entry->second;
    } else if (line.ends_with(":")) {
      function.labels.emplace(line.substr(0, line.size() - 1), function.instructions.size());
    } else if (!line.empty() && !line.starts_with(".") && !line.starts_with("//")) {
      std::optional<Instruction> read = skip(line, "/*") ? read_instruction(line) : std::nullopt;
      if (!read)
        return Error{fmt::format("nvdisasm printed an unknown line: {}", whole.substr(0, 80)),
                     "name another version of it in REPRISE_NVDISASM"};
      read->source = source;
      function.instructions.push_back(std::move(*read));
    }
  }
  return function;
}

}  // namespace reprise::sass
