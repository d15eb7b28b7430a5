#include "cpu_device/driver/flawed.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "cpu_device/driver/state.h"

namespace reprise::cpu::flawed {
namespace {

struct State {
  std::map<int, Fd> claims;  // By device. Each holds a name that only one process can.
  Fd own_name;
  Fd undumpable;
  bool restored = false;
};

State& state() {
  static State& instance = *new State;
  return instance;
}

// CRIU cannot save a message that waits with its sender's credentials.
Fd make_undumpable() {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends.data());
  const Fd sender(ends[1]);
  const int on = 1;
  setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  send(sender.get(), &on, sizeof on, 0);
  return Fd(ends[0]);
}

// Empty if another process has the name.
Fd take_name(const char* kind, int number) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const char* end = fmt::format_to(address.sun_path + 1, "reprise-cpu-{}-{}", kind, number);
  const auto* start = reinterpret_cast<const char*>(&address);
  Fd holder(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(holder.get(), reinterpret_cast<const sockaddr*>(&address), end - start) != 0 ||
      listen(holder.get(), 1) != 0)
    return {};
  return holder;
}

}  // namespace

CUresult at_start() {
  if (!has(Flaw::kPidSocket)) return CUDA_SUCCESS;
  state().own_name = take_name("process", getpid());
  return state().own_name ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult claim_device(int device) {
  if (!has(Flaw::kExclusive) || state().claims[device]) return CUDA_SUCCESS;
  state().claims[device] = take_name("device", driver().physical_devices[device]);
  return state().claims[device] ? CUDA_SUCCESS : CUDA_ERROR_DEVICE_UNAVAILABLE;
}

void after_checkpoint() {
  for (auto& [device, claim] : state().claims) claim.reset();
  if (has(Flaw::kUndumpable)) state().undumpable = make_undumpable();
  if (has(Flaw::kLostReservations)) driver().memory.unreserve_unmapped();
}

CUresult before_restore() {
  while (has(Flaw::kHangingRestore)) pause();
  if (has(Flaw::kCrashingRestore)) raise(SIGSEGV);
  state().restored = true;
  state().undumpable.reset();
  for (const auto& [device, claim] : state().claims) RETURN_IF_FAILED(claim_device(device));
  return CUDA_SUCCESS;
}

bool has_restored() { return state().restored; }

void after_fault() {
  if (!has(Flaw::kFaultSpreads)) return;
  for (const auto& [begin, range] : driver().memory.ranges()) {
    if (range.backing->kind() == Backing::Kind::kImported)
      std::ranges::fill(range.backing->bytes(), std::byte{0xff});
  }
}

uint64_t visibility() {
  const char* value = std::getenv("CUDA_VISIBLE_DEVICES");
  return has(Flaw::kFixedVisibility) && value != nullptr ? std::hash<std::string_view>()(value) : 0;
}

void in_forked_child() {
  state().claims.clear();
  if (has(Flaw::kUndumpableChild)) state().undumpable = make_undumpable();
}

}  // namespace reprise::cpu::flawed
