#include "tests/soundness/ptx_writer.h"

#include <utility>

namespace reprise::soundness {
namespace {

constexpr std::array kPrefixes{"%p", "%rs", "%r", "%rd", "%f", "%fd"};
constexpr std::array kTypes{".pred", ".b16", ".b32", ".b64", ".f32", ".f64"};

}  // namespace

Value Value::named(std::string text, bool varies) {
  Value value;
  value.text = std::move(text);
  value.varies = varies;
  return value;
}

Value PtxWriter::fresh(Bank bank) {
  return Value::named(kPrefixes[bank] + std::to_string(registers_[bank]++));
}

Value PtxWriter::compute(Bank bank, std::string_view mnemonic, Operands sources) {
  Value result = fresh(bank);
  std::string list = result.text;
  for (const Value& source : sources) {
    list.append(", ").append(source.text);
    result.varies |= source.varies;
    result.is_loaded |= source.is_loaded && bank != kPredicate;
  }
  emit(mnemonic, {Value::named(list)});
  return result;
}

void PtxWriter::emit(std::string_view mnemonic, Operands operands) {
  std::string text = std::exchange(guard_, {}).append(mnemonic);
  const char* separator = " ";
  for (const Value& operand : operands) {
    text.append(std::exchange(separator, ", ")).append(operand.text);
  }
  line(text + ";");
}

void PtxWriter::only_if(const Value& predicate, bool outcome) {
  guard_ = (outcome ? "@" : "@!") + predicate.text + " ";
}

void PtxWriter::jump_if(const Value& predicate, bool outcome, const Value& label) {
  only_if(predicate, outcome);
  emit("bra", {label});
}

Value PtxWriter::new_label() { return Value::named("L" + std::to_string(labels_++)); }

void PtxWriter::place(const Value& label) { text_.append(label.text).append(":\n"); }

void PtxWriter::line(std::string_view text) { text_.append("  ").append(text).append("\n"); }

std::string PtxWriter::body() const {
  std::string text = "{\n";
  for (size_t bank = 0; bank < registers_.size(); ++bank) {
    if (registers_[bank] == 0) continue;
    text.append("  .reg ").append(kTypes[bank]).append(" ").append(kPrefixes[bank]);
    text.append("<").append(std::to_string(registers_[bank])).append(">;\n");
  }
  return text + text_ + "}\n";
}

}  // namespace reprise::soundness
