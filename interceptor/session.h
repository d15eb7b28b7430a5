// The interceptor's state in one process, and the service thread that takes it through snapshots.
//
// It is made by the first intercepted call and never destroyed, since calls come from exit
// handlers.
#pragma once

#include <optional>
#include <string>
#include <tuple>

#include "interceptor/agent_link.h"
#include "interceptor/communicators.h"
#include "interceptor/device/device.h"
#include "interceptor/gate.h"
#include "interceptor/pass.h"

namespace reprise::interceptor {

class Session {
 public:
  Session();

  Attachment attachment;
  AgentLink link;
  Gate gate;
  Device device;
  Communicators communicators;
  std::atomic<uint64_t> steps = 0;  // That the application has marked.

 private:
  [[noreturn]] void serve(const std::string& agent_link);
  void on_message(const msg::ToInterceptor::Body& body);
  void attach(const std::string& agent_link);
  void park(const msg::Park& park);
  bool wait_for_device(FunctionRef<bool()> superseded);
  // Layers let go in order, and come back in reverse. Each undoes only what it had done.
  Status release();
  Status reacquire();

  // Noted by on_message, which may run inside any wait, and carried out by serve.
  std::optional<msg::Park> cut_to_park_;
  bool release_wanted_ = false;
  bool draining_ = false;
  std::tuple<bool, msg::ListingChoice, std::string> analysis_;  // How the summaries were made.
};

Session& session();

// In the child of a process that had a session. Neither CUDA nor MPI works there.
[[nodiscard]] bool is_forked_child();
[[nodiscard]] bool has_session();

// Tells the agent that this process ends by its own will. Does nothing if it has no session.
void say_goodbye();

// Runs a driver call under a Pass, recovering from any fault that it reports.
inline CUresult guarded(Issue call) {
  const Pass pass;
  return session().device.recovering(call);
}

// The same, holding the device's turn.
inline CUresult in_turn(FunctionRef<CUresult(Device&)> call) {
  return guarded([&] {
    Device& device = session().device;
    const std::lock_guard lock(device.turn);
    return call(device);
  });
}

// The same, in a call of the application's that has no way to return a driver's error.
inline CUresult in_turn_deferring(FunctionRef<CUresult(Device&)> call) {
  return session().device.defer(in_turn(call));
}

}  // namespace reprise::interceptor
