// Branches, calls and the end of a thread. Each lane has its own stack of calls.
#include <algorithm>
#include <cstring>

#include "cpu_device/exec/builtins.h"
#include "cpu_device/exec/decoder.h"

namespace reprise::exec {
namespace {

using Kind = ptx::Operand::Kind;

uint32_t label_at(Decoder& d, size_t position) {
  const ptx::Operand& label = d.operand(position);
  if (label.kind != Kind::kLabel) d.refuse();
  return label.index;
}

void branch(Decoder& d) {
  d.take("uni");
  d.emit({.flow = Flow::kBranch, .immediate = label_at(d, 0)});
}

bool run_indexed_branch(const Op& op, Warp& warp, Mask lanes) {
  const std::vector<uint32_t>& table = warp.grid.code.jump_tables[op.immediate];
  for (const unsigned lane : LanesOf{lanes}) {
    const uint64_t index = warp.get(op.sources[0], lane);
    if (index >= table.size())
      return warp.fail(Fault::kIllegalAddress, op, lane, "a jump beyond its table");
    warp.pc[lane] = table[index];
  }
  return true;
}

void indexed_branch(Decoder& d) {
  d.take("uni");
  if (!d.take("idx") || d.operand(1).kind != Kind::kLabel) {
    d.refuse();
    return;
  }
  auto& tables = d.code().jump_tables;
  d.emit({.run = run_indexed_branch,
          .flow = Flow::kRedirect,
          .sources = {d.read(0, kU32)},
          .immediate = tables.size()});
  tables.push_back(d.function().labels[label_at(d, 1)].targets);
}

void copy_parts(std::byte* to, const std::vector<FramePart>& to_parts, const std::byte* from,
                const std::vector<FramePart>& from_parts) {
  for (size_t i = 0; i < to_parts.size(); ++i) {
    std::memcpy(to + to_parts[i].offset, from + from_parts[i].offset, to_parts[i].size_bytes);
  }
}

bool enter(const Op& op, Warp& warp, unsigned lane) {
  const Code& code = warp.grid.code;
  const Frame& site = code.call_sites[op.immediate];
  const auto found = code.callees.find(warp.get(op.sources[0], lane));
  if (found == code.callees.end() || !signatures_match(site, found->second.frame)) {
    return warp.fail(Fault::kIllegalAddress, op, lane, "a call through a bad pointer");
  }
  const Callee& callee = found->second;
  const uint64_t frame = warp.get(kFrameSlot, lane) + site.size_bytes;
  if (frame + callee.frame.size_bytes > code.stack_bytes) {
    return warp.fail(Fault::kIllegalAddress, op, lane, "stack overflow");
  }
  Activation activation{&callee, &site, warp.pc[lane]};
  std::vector<Activation>& calls = warp.calls[lane];
  if (std::any_of(calls.rbegin(), calls.rend(),
                  [&](auto& outer) { return outer.callee == &callee; })) {
    for (const Slot slot : callee.registers)
      activation.saved_registers.push_back(warp.get(slot, lane));
  }
  calls.push_back(std::move(activation));
  copy_parts(warp.stack_of(lane) + frame, callee.frame.params, warp.frame_of(lane), site.params);
  warp.set(kFrameSlot, lane, frame);
  warp.pc[lane] = callee.entry;
  return true;
}

bool run_call(const Op& op, Warp& warp, Mask lanes) {
  for (const unsigned lane : LanesOf{lanes}) {
    if (!enter(op, warp, lane)) return false;
  }
  return true;
}

bool run_return(const Op& /*op*/, Warp& warp, Mask lanes) {
  for (const unsigned lane : LanesOf{lanes}) {
    const auto& [callee, site, return_pc, saved] = warp.calls[lane].back();
    const std::byte* frame = warp.frame_of(lane);
    warp.set(kFrameSlot, lane, warp.get(kFrameSlot, lane) - site->size_bytes);
    copy_parts(warp.frame_of(lane), site->results, frame, callee->frame.results);
    for (size_t i = 0; i < saved.size(); ++i) warp.set(callee->registers[i], lane, saved[i]);
    warp.pc[lane] = return_pc;
    warp.calls[lane].pop_back();
  }
  return true;
}

bool run_kernel_return(const Op& /*op*/, Warp& warp, Mask lanes) {
  warp.live &= ~lanes;
  return true;
}

bool run_exit(const Op& op, Warp& warp, Mask lanes) {
  for (const unsigned lane : LanesOf{lanes}) warp.calls[lane].clear();
  return run_kernel_return(op, warp, lanes);
}

bool run_trap(const Op& op, Warp& warp, Mask lanes) {
  return warp.fail(Fault::kTrap, op, *LanesOf{lanes}, "trap");
}

// If operand `position` is a list: its variables, and `position` moves past it.
std::vector<FramePart> take_list(Decoder& d, size_t& position) {
  std::vector<FramePart> parts;
  if (position >= d.operand_count() || d.operand(position).kind != Kind::kList) return parts;
  for (const ptx::Operand& element : d.operand(position++).elements) {
    const std::optional<Place> place = d.place_of(element);
    if (element.kind != Kind::kVariable || element.value != 0 || !place->in_frame) {
      d.refuse("an argument is not a .param");
      break;
    }
    parts.push_back({static_cast<uint32_t>(place->offset),
                     static_cast<uint32_t>(d.function().variables[element.index].size_bytes)});
  }
  return parts;
}

void call(Decoder& d) {
  d.take("uni");
  size_t position = 0;
  Frame site{.size_bytes = d.frame_bytes(), .results = take_list(d, position)};
  const ptx::Operand& target = d.operand(position++);
  site.params = take_list(d, position);
  if (target.kind == Kind::kRegister) label_at(d, position);  // The prototype.

  Op op{.run = run_call, .flow = Flow::kRedirect, .immediate = d.code().call_sites.size()};
  if (target.kind == Kind::kFunction && !d.module().functions[target.index].has_body) {
    op.run = find_builtin(target.name, site);
    if (op.run == nullptr) d.refuse("to " + target.name);
  } else {
    op.sources[0] = d.read(target, kU64);
  }
  d.code().call_sites.push_back(std::move(site));
  d.emit(op);
}

void return_from_function(Decoder& d) {
  d.take("uni");
  d.emit({d.function().is_kernel ? run_kernel_return : run_return, Flow::kRedirect});
}

}  // namespace

Opcodes control_opcodes() {
  return {{"bra", branch},
          {"brx", indexed_branch},
          {"call", call},
          {"ret", return_from_function},
          {"exit", [](Decoder& d) { d.emit({run_exit, Flow::kRedirect}); }},
          {"trap", [](Decoder& d) { d.emit({run_trap}); }}};
}

}  // namespace reprise::exec
