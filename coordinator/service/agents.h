// The ranks' connections to the coordinator, and whether each is still there.
#pragma once

#include <kj/async.h>

#include <deque>
#include <optional>
#include <vector>

#include "coordinator/service/job_driver.h"

namespace reprise::coordinator {

class Agents {
 public:
  Agents(JobDriver& driver, const msg::Plan& plan);

  JobDriver& driver() { return driver_; }

  void join(input::Joined joined, const msg::Host& host);
  struct Answer {
    std::vector<msg::Command> commands;
    uint64_t earlier = 0;
  };
  // To a call of the rank's. It comes once there are commands, or several later calls.
  kj::Promise<Answer> answer(uint32_t rank);
  void hear(uint32_t rank) { ranks_[rank].silent_looks = 0; }
  void leave(uint32_t rank);
  void feed(Input input);
  // Has the loop send commands and look at its deadlines again.
  void wake();

  void send_commands(kj::WaitScope& loop);
  void look_for_silence();
  [[nodiscard]] Deadline next_look() const { return next_look_; }

  // One that has been told to end, and is known neither to have done so nor to have lost its lease.
  [[nodiscard]] std::optional<uint32_t> lingering() const;
  // The first that has fallen silent.
  [[nodiscard]] std::optional<uint32_t> silent() const { return silent_; }

 private:
  struct Rank {
    std::deque<kj::Own<kj::PromiseFulfiller<Answer>>> held_calls;
    Answer unsent;
    std::string host;
    int silent_looks = 0;
    bool joined = false;
    bool gone = false;
  };

  static void flush(Rank& rank);
  [[nodiscard]] std::string name_of(uint32_t rank) const;

  JobDriver& driver_;
  const bool spans_hosts_;
  const std::chrono::nanoseconds timeout_;
  std::vector<Rank> ranks_;
  Deadline next_look_;
  std::optional<uint32_t> silent_;
  bool told_to_end_ = false;
};

}  // namespace reprise::coordinator
