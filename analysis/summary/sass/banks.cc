#include "analysis/summary/sass/banks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace reprise::sass {
namespace {

using ir::NotUnderstood;
using ir::Space;
using Symbol = binary::Cubin::Symbol;

constexpr size_t kMaxTensorMaps = 16;  // That one instruction chooses among.
constexpr size_t kMaxConstantVariables = 64;

}  // namespace

// NVIDIA does not document these. Each is where ptxas reads the PTX register or address from.
Banks::Layout Banks::layout_of(unsigned arch) {
  if (arch >= 80 && arch <= 89) return {0x0, 0xc, 0x28, 0x20, 0x18, {}, {{0x2c, 0x30}}};
  if (arch == 90) return {0x0, 0xc, 0x28, 0x20, {}, 0x198, {{0x2c, 0x30}, {0x140, 0x168}}};
  if (arch == 100 || arch == 103) return {0x360, 0x370, 0x37c, 0x2f8, {}, 0x348, {{0x2a0, 0x2c8}}};
  throw NotUnderstood{fmt::format("machine code for sm_{} is not modelled", arch)};
}

Banks::Banks(const binary::Cubin& cubin, const binary::Cubin::Kernel& kernel, Terms& terms,
             Pairs& pairs, ir::Kernel& lowered)
    : cubin_(cubin),
      kernel_(kernel),
      terms_(terms),
      pairs_(pairs),
      lowered_(lowered),
      layout_(layout_of(cubin.arch)),
      shared_memory_(variable(Space::kShared, {.name = "shared memory", .size_bytes = kMiB})),
      stack_(variable(Space::kLocal, {.name = "the stack"})) {
  for (const binary::Cubin::Parameter& parameter : kernel.parameters) {
    lowered.arguments.push_back({parameter.offset, parameter.size_bytes});
    arguments_end_ = std::max(arguments_end_, uint64_t{parameter.offset} + parameter.size_bytes);
  }
}

Term Banks::variable(Space space, const Symbol& symbol) {
  const auto [entry, is_new] = variables_.try_emplace(symbol.name, lowered_.variables.size());
  if (is_new) lowered_.variables.push_back({space, symbol.name, symbol.size_bytes});
  const uint8_t bits = space == Space::kShared || space == Space::kLocal ? 32 : 64;
  return terms_.make({.kind = Kind::kVariable, .bits = bits, .value = entry->second});
}

Term Banks::window(Space space) {
  is_stack_exposed_ |= space == Space::kLocal;
  return terms_.make({.kind = Kind::kWindow, .bits = 64, .value = static_cast<uint64_t>(space)});
}

Term Banks::read_argument(uint64_t offset, Type type) {
  // A word may reach past a short last argument, and the code then ignores the rest.
  const uint64_t size_bytes = std::min<uint64_t>(type.bits / 8, arguments_end_ - offset);
  const Term value = terms_.argument(offset, {static_cast<uint8_t>(8 * size_bytes)});
  const uint64_t pair = offset / 8 * 8;
  for (const ir::Argument& argument : lowered_.arguments) {
    if (pair < argument.offset || pair + 8 > argument.offset + argument.size_bytes) continue;
    const Term low = terms_.argument(pair, kUnsigned32);
    const Term high = terms_.argument(pair + 4, kUnsigned32);
    pairs_.note(terms_.argument(pair, {}), low, high);
  }
  return terms_.extend(value, type, 32);
}

Term Banks::read_launch(uint64_t offset) {
  const auto is_in = [&](std::optional<uint32_t> first, uint32_t size_bytes) {
    return first && offset >= *first && offset < *first + size_bytes;
  };
  const auto half_of = [&](Space space) { return pairs_.split(window(space))[offset / 4 % 2]; };
  if (is_in(layout_.block_size, 12))
    return terms_.leaf(Op::kShape, expression::kBlockSize + (offset - layout_.block_size) / 4);
  if (is_in(layout_.grid_size, 12))
    return terms_.leaf(Op::kShape, expression::kGridSize + (offset - layout_.grid_size) / 4);
  if (offset == layout_.stack) return stack_;
  if (is_in(layout_.local_window, 8)) return half_of(Space::kLocal);
  if (is_in(layout_.arguments_window, 8)) return half_of(Space::kArguments);
  if (is_in(layout_.shared_window, 8)) {
    pairs_.note_window(window(Space::kShared), pairs_.split(window(Space::kShared))[1]);
    return half_of(Space::kShared);
  }
  for (const auto& [begin, end] : layout_.steady_ranges) {
    if (is_in(begin, end - begin)) return terms_.obscure({});
  }
  return terms_.make({.kind = Kind::kVaries, .value = terms_.size()});
}

Term Banks::read_variables(uint64_t begin, uint64_t end, std::vector<Term> sources, uint8_t bits) {
  const size_t others = sources.size();
  terms_.spend(cubin_.constants.size() / 16);
  for (const Symbol& symbol : cubin_.constants) {
    if (symbol.offset >= end || symbol.offset + symbol.size_bytes <= begin) continue;
    sources.push_back(terms_.make(
        {.kind = Kind::kConstant, .value = terms_[variable(Space::kConstant, symbol)].value}));
  }
  if (sources.size() == others || sources.size() > kMaxConstantVariables)
    throw NotUnderstood{"it reads a constant that cannot be told"};
  return terms_.obscure(std::move(sources), bits);
}

Term Banks::read_address(uint64_t offset) {
  if (const auto known = addresses_.find(offset); known != addresses_.end()) return known->second;
  const auto found = cubin_.addresses.find(offset);
  const Symbol symbol = found != cubin_.addresses.end() ? found->second.symbol : Symbol{};
  if (symbol.kind == Symbol::Kind::kManaged)
    throw NotUnderstood{"it uses the managed variable " + symbol.name};
  if (symbol.kind == Symbol::Kind::kDevice || symbol.kind == Symbol::Kind::kConstant) {
    const Space space = symbol.kind == Symbol::Kind::kDevice ? Space::kGeneric : Space::kConstant;
    return addresses_[offset] = terms_.plus(variable(space, symbol), found->second.addend);
  }
  const Term address = terms_.make({.kind = Kind::kVaries, .bits = 64, .value = terms_.size()});
  if (symbol.kind == Symbol::Kind::kFunction) functions_[address] = symbol.name;
  return addresses_[offset] = address;
}

std::optional<Term> Banks::half_of_address(std::string_view text) {
  const bool is_high = text.starts_with("32@hi(");
  if ((!is_high && !text.starts_with("32@lo(")) || !text.ends_with(")")) return std::nullopt;
  const auto found = cubin_.variables.find(text.substr(6, text.size() - 7));
  if (found == cubin_.variables.end() || found->second.kind != Symbol::Kind::kDevice)
    return std::nullopt;
  return pairs_.split(variable(Space::kGeneric, found->second))[is_high ? 1 : 0];
}

Term Banks::read_word(unsigned bank, uint64_t offset) {
  if (const auto known = words_.find({bank, offset}); known != words_.end()) return known->second;
  Term word = 0;
  if (bank == 0) {
    word = read_launch(offset);
  } else if (bank == 2 && offset < kernel_.constants.size()) {
    uint32_t value = 0;
    std::memcpy(&value, &kernel_.constants[offset],
                std::min<size_t>(sizeof value, kernel_.constants.size() - offset));
    word = terms_.constant(value);
  } else if (bank == 3) {
    word = read_variables(offset, offset + 4, {}, 32);
  } else if (bank == 4) {
    word = pairs_.split(read_address(offset / 8 * 8))[offset / 4 % 2];
  } else {
    throw NotUnderstood{fmt::format("it reads from constant bank {}", bank)};
  }
  return words_[{bank, offset}] = word;
}

Term Banks::read(unsigned bank, uint64_t offset, Type type) {
  if (offset % (type.bits / 8) != 0) throw NotUnderstood{"it reads a constant that is misaligned"};
  if (bank == 0 && offset >= kernel_.parameters_at &&
      offset - kernel_.parameters_at < arguments_end_)
    return read_argument(offset - kernel_.parameters_at, type);
  const Term word = read_word(bank, offset / 4 * 4);
  return terms_.extend(terms_.shift_right(word, terms_.constant(offset % 4 * 8), false), type, 32);
}

Term Banks::read_somewhere(unsigned bank, Term offset, uint8_t bits) {
  // The compiler may have folded anything into the offset, so it can be in any variable.
  if (bank == 3) return read_variables(0, UINT64_MAX, {offset}, bits);
  if (bank != 2) return terms_.make({.kind = Kind::kVaries, .bits = bits, .value = terms_.size()});
  const Term loaded = terms_.obscure({offset}, bits);
  table_offsets_[loaded] = offset;
  return loaded;
}

// If the sum in 64 bits is a small offset, the one in 32 bits is the same.
std::optional<Term> Banks::among_arguments(Term offset) {
  const Sum narrow = terms_.sum_of(offset);
  if (arguments_end_ == 0 || narrow.constant < kernel_.parameters_at) return std::nullopt;
  Sum wide{64, narrow.constant - kernel_.parameters_at};
  for (const auto& [term, factor] : narrow.factors)
    wide.add(terms_.sum_of(terms_.widen(term, true)), static_cast<int32_t>(factor));
  return terms_.term_of(wide);
}

std::optional<Term> Banks::is_entry(Term loaded, uint32_t value) {
  if (const auto known = terms_.constant_of(loaded)) return terms_.constant(*known == value, 1);
  const auto offset = table_offsets_.find(loaded);
  if (offset == table_offsets_.end()) return std::nullopt;
  Term condition = Terms::kFalse;
  terms_.spend(kernel_.constants.size() / 16);
  for (uint64_t at = 0; at + sizeof value <= kernel_.constants.size(); at += sizeof value) {
    if (std::memcmp(&kernel_.constants[at], &value, sizeof value) == 0)
      condition = terms_.either(condition, terms_.equal(offset->second, terms_.constant(at)));
  }
  return condition;
}

std::string Banks::function_at(Term address) const {
  const auto found = functions_.find(address);
  return found != functions_.end() ? found->second : std::string();
}

// False unless the term is one of a few constants.
bool Banks::add_cases(Term term, Term condition, Cases& cases, int depth) {
  const Definition& it = terms_[term];
  terms_.spend();
  if (const auto value = terms_.constant_of(term)) {
    Term& known = cases.try_emplace(*value, Terms::kFalse).first->second;
    known = terms_.either(known, condition);
    return cases.size() <= kMaxTensorMaps;
  }
  if (depth == 0) return false;
  if (it.is(Op::kSelect)) {
    return add_cases(it.operands[1], terms_.both(condition, it.operands[0]), cases, depth - 1) &&
           add_cases(it.operands[2], terms_.both(condition, terms_.opposite(it.operands[0])), cases,
                     depth - 1);
  }
  if (it.is(Op::kExtend) && it.type == kUnsigned32)
    return add_cases(it.operands[0], condition, cases, depth - 1);
  Cases inner;
  if (it.kind != Kind::kSum || it.operands.size() != 1 ||
      !add_cases(it.operands[0], condition, inner, depth - 1))
    return false;
  return std::ranges::all_of(inner, [&](const auto& one) {
    return add_cases(terms_.constant(it.value + it.factors[0] * one.first, it.bits), one.second,
                     cases, 0);
  });
}

std::vector<Banks::Tensor> Banks::tensors_at(Term address) {
  Cases offsets;
  if (!add_cases(terms_.subtract(address, window(Space::kArguments)), Terms::kTrue, offsets, 8))
    return {};
  std::vector<KernelSummary::TensorMap>& maps = lowered_.tensor_maps;
  std::vector<Tensor> tensors;
  for (const auto& [offset, condition] : offsets) {
    if (offset > arguments_end_ || offset + ir::kTensorMapBytes > arguments_end_) return {};
    auto map = std::ranges::find(maps, offset, &KernelSummary::TensorMap::argument_offset);
    if (map == maps.end()) {
      const uint64_t bounds = round_up(arguments_end_, 8) + 16 * maps.size();
      map = maps.insert(map, {static_cast<uint32_t>(offset), static_cast<uint32_t>(bounds)});
    }
    tensors.push_back({condition, terms_.argument(map->bounds_offset, {}),
                       terms_.argument(map->bounds_offset + 8, {})});
  }
  return tensors;
}

}  // namespace reprise::sass
