#include "tests/soundness/kernel_generator.h"

#include <fmt/core.h>

#include "common/base/types.h"
#include "tests/soundness/function_builder.h"

namespace reprise::soundness {
namespace {

struct Storage {
  uint32_t size_bytes;
  PtxWriter::Bank bank;
  const char* type;
};

Storage storage_of(Role role) {
  if (role == Role::kFlag) return {1, PtxWriter::k32, "u8"};
  if (role == Role::kFloat) return {4, PtxWriter::kF32, "f32"};
  if (role == Role::kDouble) return {8, PtxWriter::kF64, "f64"};
  return role < Role::kFlag ? Storage{4, PtxWriter::k32, "u32"} : Storage{8, PtxWriter::k64, "u64"};
}

std::vector<Role> shuffled_roles(Dice& dice) {
  std::vector<Role> roles(dice.between(2, 4), Role::kPointer);
  for (size_t role = 0; role < kScalarRoles; ++role) roles.push_back(static_cast<Role>(role));
  for (size_t i = 1; i < roles.size(); ++i) std::swap(roles[i], roles[dice.below(i + 1)]);
  return roles;
}

// A device function takes one struct, with 8 bytes for each scalar and then these.
enum CallSlot : size_t { kInput = kScalarRoles, kOutput, kIndex, kDigest, kCallSlots };

Value slot_of(std::string_view parcel, size_t slot) {
  return Value::named(fmt::format("[{}+{}]", parcel, 8 * slot));
}

void add_kernel(KernelDraft draft, GeneratedModule& module) {
  draft.kernel.dimensions = draft.dice.pick({1, 1, 1, 1, 1, 1, 2, 2, 3});
  draft.element_bytes = draft.dice.pick({4, 4, 4, 4, 4, 4, 1, 2, 8, 16});
  draft.stores_small_values = draft.dice.percent(25);
  module.ptx += FunctionBuilder(draft).build_kernel();
  module.kernels.push_back(std::move(draft.kernel));
}

}  // namespace

std::string_view name_of(Feature feature) {
  constexpr std::array<std::string_view, kFeatureCount> kNames{"2 or 3 dimensions",
                                                               "thread guard",
                                                               "argument guard",
                                                               "float guard",
                                                               "data guard",
                                                               "grid-stride loop",
                                                               "nested loop",
                                                               "unrolled loop",
                                                               "irregular loop",
                                                               "negative stride",
                                                               "interleaved",
                                                               "pitched",
                                                               "division",
                                                               "wrap-around",
                                                               "struct pointer",
                                                               "pointer select",
                                                               "call",
                                                               "read back",
                                                               "barrier",
                                                               "shared or local",
                                                               "gather",
                                                               "scatter",
                                                               "loaded address",
                                                               "atomic",
                                                               "vector",
                                                               "async copy",
                                                               "generic",
                                                               "device symbol",
                                                               "clock or smid",
                                                               "tangled flow",
                                                               "aliasing",
                                                               "out of bounds",
                                                               "repeated"};
  return kNames.at(static_cast<size_t>(feature));
}

void FunctionBuilder::receive(const Parameter& parameter, const std::string& address) {
  const Storage storage = storage_of(parameter.role);
  Value value =
      out_.compute(storage.bank, fmt::format("ld.param.{}", storage.type), {Value::named(address)});
  if (parameter.role != Role::kPointer) {
    scalars_[static_cast<size_t>(parameter.role)] = value;
    return;
  }
  value = out_.r64("cvta.to.global.u64", {value});
  const bool is_output = scope_.outputs.empty() || (!scope_.inputs.empty() && dice_.percent(40));
  (is_output ? scope_.outputs : scope_.inputs).push_back(value);
}

// The last few parameters may be the members of one struct.
std::string FunctionBuilder::declare_parameters() {
  GeneratedKernel& kernel = draft_.kernel;
  const std::vector<Role> roles = shuffled_roles(dice_);
  const size_t first_member = dice_.percent(25) ? dice_.below(roles.size()) : roles.size();
  std::string list;
  uint32_t end = 0;
  uint32_t struct_offset = 0;
  for (size_t i = 0; i < roles.size(); ++i) {
    const Storage storage = storage_of(roles[i]);
    if (i == first_member) struct_offset = end = round_up(end, 8);
    const Parameter parameter{roles[i], static_cast<uint32_t>(round_up(end, storage.size_bytes)),
                              storage.size_bytes};
    end = parameter.offset + parameter.size_bytes;
    kernel.parameters.push_back(parameter);
    if (i < first_member) {
      list += fmt::format("{}.param .{} a{}", i == 0 ? "" : ", ", storage.type, i);
      receive(parameter, fmt::format("[a{}]", i));
    } else {
      if (roles[i] == Role::kPointer) use(Feature::kStructPointer);
      receive(parameter, fmt::format("[members+{}]", parameter.offset - struct_offset));
    }
  }
  kernel.argument_bytes = end;
  if (first_member == roles.size()) return list;
  struct_bytes_ = end - struct_offset;
  return list + fmt::format("{}.param .align 8 .b8 members[{}]", list.empty() ? "" : ", ",
                            end - struct_offset);
}

void FunctionBuilder::start_indices() {
  const unsigned dimensions = draft_.kernel.dimensions;
  const Value x = global_index('x');
  scope_.indices = {special("ctaid.x"), special("tid.x"), x};
  if (dice_.percent(55)) {
    use(Feature::kThreadGuard);
    out_.jump_if(
        out_.pred(dice_.percent(70) ? "setp.ge.s32" : "setp.ge.u32", {x, scalar(Role::kSize)}),
        true, end_);
    draft_.may_have_exited = true;
  }
  if (dimensions == 1) return;
  use(Feature::kManyDimensions);
  Value row = global_index('y');
  scope_.indices.push_back(row);
  if (dice_.percent(50)) {
    out_.jump_if(out_.pred("setp.ge.s32", {row, scalar(Role::kCount)}), true, end_);
    draft_.may_have_exited = true;
  }
  if (dimensions == 3) row = out_.r32("mad.lo.s32", {global_index('z'), scalar(Role::kCount), row});
  const Value width = dice_.percent(60) ? scalar(Role::kSize) : grid_threads();
  scope_.indices.push_back(out_.r32("mad.lo.s32", {row, width, x}));
}

std::string FunctionBuilder::build_kernel() {
  end_ = out_.new_label();
  const std::string parameters = declare_parameters();
  digest_ = out_.r32("mov.u32", {dice_.between(1, 1000)});
  digest_.varies = digest_.is_loaded = true;
  start_indices();
  statements(1, 3);
  if (dice_.percent(70)) store(any_place(true));
  out_.place(end_);
  keep_loads();
  out_.emit("ret");
  return fmt::format("{}.visible .entry {}({})\n{}", draft_.functions_ptx, draft_.kernel.name,
                     parameters, out_.body());
}

std::string FunctionBuilder::build_function(const std::string& name, const FunctionBuilder& caller,
                                            bool returns_index) {
  call_depth_ = caller.call_depth_ + 1;
  end_ = out_.new_label();
  scope_ = {.diverges = true, .depth = caller.scope_.depth + 1, .loops = caller.scope_.loops};
  for (size_t role = 0; role < kScalarRoles; ++role) {
    receive({static_cast<Role>(role)}, slot_of("given", role).text);
  }
  scope_.inputs = {out_.r64("ld.param.u64", {slot_of("given", kInput)})};
  scope_.outputs = {out_.r64("ld.param.u64", {slot_of("given", kOutput)})};
  scope_.indices = {out_.r32("ld.param.u32", {slot_of("given", kIndex)})};
  scope_.indices[0].varies = true;
  digest_ = out_.r32("ld.param.u32", {slot_of("given", kDigest)});
  digest_.varies = digest_.is_loaded = true;
  const Value result = returns_index ? affine(scope_.indices[0]) : digest_;
  statements(returns_index ? 0 : 1, 2);
  out_.place(end_);
  if (returns_index) keep_loads();
  out_.emit("st.param.b32", {slot_of("result", 0), result});
  out_.emit("ret");
  return fmt::format(".func (.param .b32 result) {}(.param .align 8 .b8 given[{}])\n{}", name,
                     8 * kCallSlots, out_.body());
}

void FunctionBuilder::call() {
  use(Feature::kCall);
  const bool returns_index = dice_.percent(30);
  const std::string name = fmt::format("{}_part{}", draft_.kernel.name, draft_.functions++);
  const std::string definition = FunctionBuilder(draft_).build_function(name, *this, returns_index);
  draft_.functions_ptx += definition;
  for (int64_t calls = dice_.percent(25) ? 2 : 1; calls > 0; --calls) {
    const std::array given{pointer(false), pointer(true), index()};
    draft_.kernel.has_loaded_index |= given[2].is_loaded;
    out_.line(fmt::format("{{ .param .align 8 .b8 sent[{}]; .param .b32 got;", 8 * kCallSlots));
    for (size_t role = 0; role < kScalarRoles; ++role) {
      out_.emit(fmt::format("st.param.{}", storage_of(static_cast<Role>(role)).type),
                {slot_of("sent", role), scalars_[role]});
    }
    out_.emit("st.param.u64", {slot_of("sent", kInput), given[0]});
    out_.emit("st.param.u64", {slot_of("sent", kOutput), given[1]});
    out_.emit("st.param.u32", {slot_of("sent", kIndex), given[2]});
    out_.emit("st.param.u32", {slot_of("sent", kDigest), digest_});
    out_.emit("call", {Value::named("(got)"), Value::named(name), Value::named("(sent)")});
    Value result = out_.r32("ld.param.b32", {slot_of("got", 0)});
    out_.line("}");
    result.varies = true;
    result.is_loaded = given[2].is_loaded;
    returns_index ? scope_.indices.push_back(result) : digest(result);
  }
}

std::string module_header() {
  return fmt::format(
      ".version 8.0\n.target sm_80\n.address_size 64\n"
      ".global .align 16 .b8 table_a[{0}];\n.global .align 16 .b8 table_b[{0}];\n"
      ".const .align 16 .b8 table_c[{0}];\n",
      4 * kTableWords);
}

GeneratedModule generate_module(Dice& dice, unsigned kernels) {
  GeneratedModule module{module_header()};
  for (unsigned i = 0; i < kernels; ++i) {
    add_kernel({dice, {.name = fmt::format("kernel{}", i)}}, module);
  }
  return module;
}

GeneratedModule generate_for_ptxas(Dice& dice, std::string kernel) {
  GeneratedModule module{module_header()};
  add_kernel({.dice = dice, .kernel = {.name = std::move(kernel)}, .is_for_ptxas = true}, module);
  return module;
}

}  // namespace reprise::soundness
