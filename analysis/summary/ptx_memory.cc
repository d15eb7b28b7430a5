#include "analysis/summary/ptx_memory.h"

#include <map>

namespace reprise::ir {
namespace {

using Kind = ptx::Operand::Kind;

constexpr uint32_t kBulkUnitBytes = 16;
constexpr uint32_t kMatrixRowBytes = 16;
constexpr uint32_t kMemoryBarrierBytes = 8;

class MemoryInstruction {
 public:
  MemoryInstruction(const ptx::Instruction& text, Emitter& emitter) : text_(text), out_(emitter) {}

  bool lower() {
    if (is("cvta")) return convert_address();
    if (is("cp")) return copy();
    if (is("wmma")) return move_tile();
    if (is("ldmatrix") || is("stmatrix")) return move_matrix_row();
    if (is("mbarrier")) return use_memory_barrier();
    if (has("async") || has("bulk") || has("mmio")) return false;
    return (is("ld") || is("ldu") || is("atom") || is("st") || is("red")) && access();
  }

 private:
  [[nodiscard]] bool is(std::string_view opcode) const { return text_.opcode == opcode; }
  [[nodiscard]] bool has(std::string_view modifier) const { return text_.has(modifier); }
  [[nodiscard]] const ptx::Operand& operand(size_t index) const {
    if (index >= text_.operands.size()) out_.refuse("lacks an operand");
    return text_.operands[index];
  }

  Operand address(size_t index) {
    const ptx::Operand& it = operand(index);
    if (it.kind != Kind::kAddress || it.elements.size() != 1) out_.refuse("is not modelled");
    return out_.add(out_.source(it.elements[0]), constant(it.value));
  }

  // The first that is named.
  [[nodiscard]] Space space() const {
    for (const std::string& modifier : text_.modifiers) {
      if (modifier == "global") break;
      if (modifier.starts_with("shared")) return Space::kShared;
      if (modifier.starts_with("param")) return Space::kArguments;
      if (modifier == "local") return Space::kLocal;
      if (modifier == "const") return Space::kConstant;
    }
    return Space::kGeneric;
  }

  [[nodiscard]] Type element_type() const {
    for (const std::string& modifier : text_.modifiers) {
      const unsigned size_bytes = ptx::type_size_bytes(modifier);
      if (size_bytes == 0 || size_bytes > 8 || modifier == "pred") continue;
      return {static_cast<uint8_t>(size_bytes * 8), modifier[0] == 's'};
    }
    out_.refuse("has a type that is not modelled");
  }

  // Gives something that depends on all that is read.
  Register load_detached(Space space, Operand from, uint32_t size_bytes) {
    const Register value = out_.temporary();
    out_.emit(Access{space, from, {}, {value}, {}, size_bytes, false, true});
    return value;
  }
  void store_detached(Space space, Operand to, uint32_t size_bytes, Operand value) {
    out_.emit(Access{space, to, {}, {}, {value}, size_bytes, false, true});
  }
  Operand gathered(size_t index) {
    return out_.obscure(Origin::kExchanged, out_.sources({&operand(index), 1}));
  }

  bool convert_address() {
    if (!has("u64") || (has("to") && space() == Space::kArguments)) return false;
    const Operand from = out_.source(operand(1));
    const Register to = out_.destination(operand(0));
    if (has("to") || space() == Space::kGeneric) {
      out_.emit(Move{to, from});
    } else {
      const bool is_parameter = space() == Space::kArguments;
      out_.emit(MakeGeneric{to, is_parameter ? out_.parameter_space(operand(1)) : space(), from});
    }
    return true;
  }

  // Empty if two of this very atomic do not commute, as inc does not with another bound.
  [[nodiscard]] std::string commuting_update() const {
    const std::string& type = text_.modifiers.back();
    if (!integer_type(type)) return {};
    for (const std::string name : {"add", "and", "or", "xor", "min", "max"}) {
      if (has(name)) return name + (name[0] == 'm' ? type : type.substr(1));
    }
    return {};
  }

  bool access() {
    const size_t at = is("st") || is("red") ? 0 : 1;
    Access access{space(), address(at), element_type()};
    if (at == 1) access.loaded = out_.destinations(operand(0));
    const bool only_loads = is("ld") || is("ldu");
    if (!only_loads) access.stored = out_.sources({&operand(at + 1), 1});
    access.size_bytes =
        (only_loads ? access.loaded.size() : access.stored.size()) * access.element.bits / 8;
    access.detached = has("nc") || is("ldu");
    if (is("atom") || is("red")) {
      if (has("cas")) access.stored.push_back(out_.source(operand(at + 2)));
      if (access.loaded.empty()) access.loaded.push_back(out_.temporary());
      access.update = commuting_update();
      access.order_matters = access.update.empty();
    }
    if (access.space == Space::kArguments)
      access.space = out_.parameter_space(operand(at).elements[0]);
    const bool is_read_only = access.space == Space::kArguments || access.space == Space::kConstant;
    if (access.size_bytes == 0 || (is_read_only && !only_loads)) return false;
    out_.emit(std::move(access));
    return true;
  }

  bool copy() {
    if (!has("async") || has("tensor") || has("reduce")) return false;
    if (has("commit_group") || has("wait_group") || has("wait_all") || has("prefetch")) return true;
    if (has("mbarrier")) return use_memory_barrier();
    if (!has("global")) return false;
    return has("bulk") ? copy_in_bulk() : copy_to_shared();
  }

  // cp.async [to], [from], size{, bytes to read | whether to read none}{, policy}
  bool copy_to_shared() {
    const int64_t size = operand(2).kind == Kind::kInteger ? operand(2).value : 0;
    if (size != 4 && size != 8 && size != 16) return false;
    const Operand from = address(1);
    Operand wanted = constant(size);
    if (text_.operands.size() > (has("L2::cache_hint") ? 4U : 3U)) {
      wanted = out_.source(operand(3));
      if (out_.is_predicate(operand(3))) {
        wanted = out_.compute(Op::kSelect, {}, wanted, constant(0), constant(size));
      }
    }
    // One load for each bit of the count, the largest first.
    std::vector<Operand> values{wanted};
    for (int64_t piece = size; piece > 0; piece /= 2) {
      const Operand bit = out_.compute(Op::kAnd, Type{32}, wanted, constant(piece));
      const Operand before =
          out_.compute(Op::kAnd, Type{32}, wanted, constant(2 * size - 2 * piece));
      out_.only_if(out_.compute(Op::kLess, Type{32}, constant(0), bit), [&] {
        values.emplace_back(load_detached(Space::kGeneric, out_.add(from, before), piece));
      });
    }
    store_detached(Space::kShared, address(0), size, out_.obscure(Origin::kComputed, values));
    return true;
  }

  // cp.async.bulk [to], [from], size{, [barrier]}
  bool copy_in_bulk() {
    if (has("cp_mask") || has("multicast::cluster") || has("ignore_oob")) return false;
    const Space to_space = space();
    const Space from_space = to_space == Space::kShared ? Space::kGeneric : Space::kShared;
    const Operand to = address(0);
    const Operand from = address(1);
    const Operand units =
        out_.compute(Op::kDivide, Type{32}, out_.source(operand(2)), constant(kBulkUnitBytes));
    out_.repeat(units, [&](Operand index) {
      const Operand offset = out_.compute(Op::kMultiply, {}, index, constant(kBulkUnitBytes));
      store_detached(to_space, out_.add(to, offset), kBulkUnitBytes,
                     load_detached(from_space, out_.add(from, offset), kBulkUnitBytes));
    });
    if (to_space == Space::kShared) disturb_memory_barrier(3);
    return true;
  }

  Register disturb_memory_barrier(size_t at) {
    const Register state = out_.obscure(Origin::kScheduling);
    store_detached(Space::kShared, address(at), kMemoryBarrierBytes, state);
    return state;
  }

  bool use_memory_barrier() {
    if (operand(0).kind == Kind::kAddress) {
      disturb_memory_barrier(0);
      return true;
    }
    if (!has("pending_count")) disturb_memory_barrier(1);
    out_.obscure_all(out_.destinations(operand(0)), Origin::kScheduling, {});
    return true;
  }

  // Each thread names one row, in shared memory even if its address is generic.
  bool move_matrix_row() {
    if (is("stmatrix")) {
      store_detached(Space::kShared, address(0), kMatrixRowBytes, gathered(1));
    } else {
      out_.obscure_all(out_.destinations(operand(0)), Origin::kExchanged,
                       {load_detached(Space::kShared, address(1), kMatrixRowBytes)});
    }
    return true;
  }

  // How many runs of how many elements a wmma tile has in memory.
  [[nodiscard]] std::optional<std::pair<uint32_t, uint32_t>> tile_shape() const {
    static const std::map<std::string_view, std::array<uint32_t, 3>> kShapes{
        {"m16n16k16", {16, 16, 16}},
        {"m8n32k16", {8, 32, 16}},
        {"m32n8k16", {32, 8, 16}},
        {"m16n16k8", {16, 16, 8}},
        {"m8n8k4", {8, 8, 4}}};
    for (const auto& [name, sizes] : kShapes) {
      if (!has(name)) continue;
      const auto [m, n, k] = sizes;
      const uint32_t rows = has("b") ? k : m;
      const uint32_t columns = has("a") ? k : n;
      return has("row") ? std::pair(rows, columns) : std::pair(columns, rows);
    }
    return std::nullopt;
  }

  // All threads of a warp name the same tile, so each may stand for the whole warp.
  bool move_tile() {
    const auto shape = tile_shape();
    const bool loads = has("load");
    if (!shape || (!loads && !has("store"))) return false;
    const uint32_t element_bytes = has("tf32") ? 4 : element_type().bits / 8;
    const uint32_t run_bytes = shape->second * element_bytes;
    const Operand start = address(loads ? 1 : 0);
    const Operand stride =
        text_.operands.size() > 2 ? out_.source(operand(2)) : constant(shape->second);
    // The manual gives the stride no sign. One of 2^31 or more is put out of reach of any
    // allocation.
    const Operand elements =
        out_.compute(Op::kSelect, {}, out_.compute(Op::kLess, {32, 1}, stride, constant(0)),
                     constant(int64_t{1} << 52), out_.compute(Op::kExtend, Type{32}, stride));
    const Operand pitch = out_.compute(Op::kMultiply, {}, elements, constant(element_bytes));
    Operand value = loads ? constant(0) : gathered(1);
    out_.repeat(constant(shape->first), [&](Operand index) {
      const Operand run = out_.add(start, out_.compute(Op::kMultiply, {}, index, pitch));
      if (loads) {
        value = load_detached(space(), run, run_bytes);
      } else {
        store_detached(space(), run, run_bytes, value);
      }
    });
    if (loads) out_.obscure_all(out_.destinations(operand(0)), Origin::kExchanged, {value});
    return true;
  }

  const ptx::Instruction& text_;
  Emitter& out_;
};

}  // namespace

bool lower_memory(const ptx::Instruction& instruction, Emitter& emitter) {
  return MemoryInstruction(instruction, emitter).lower();
}

}  // namespace reprise::ir
