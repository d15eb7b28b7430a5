// interceptor/gate.h for one thread, which tries again where the real one would block.
#pragma once

#include <utility>

#include "common/protocol/cut_position.h"
#include "common/protocol/rank.h"

namespace reprise::simulation {

class Gate {
 public:
  // Each of these is false while the call must wait.
  bool try_enter();
  bool try_enter(CountedCall call);
  bool try_launch(uint64_t kernel);
  void leave() { inside_ = false; }

  void converge(const msg::Converge& round);
  void close();
  void open(uint64_t every_launches);

  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] bool empty() const { return !inside_; }
  [[nodiscard]] std::vector<msg::Counter> counters() const { return position_.counters(); }
  [[nodiscard]] uint64_t launches() const { return launches_; }
  [[nodiscard]] uint64_t calls() const { return calls_; }
  // What it has to tell the agent.
  std::vector<msg::ToAgent::Body> take_messages() { return std::exchange(messages_, {}); }

 private:
  void hold_launch();
  void admit(bool all);

  CutPosition position_;
  std::optional<std::vector<CountedCall>> waiter_;  // No calls for a launch that is due.
  std::vector<msg::ToAgent::Body> messages_;
  uint64_t launches_ = 0;
  uint64_t calls_ = 0;
  uint64_t due_launch_ = UINT64_MAX;
  bool inside_ = false;
  bool closed_ = true;
  bool cut_requested_ = false;
};

}  // namespace reprise::simulation
