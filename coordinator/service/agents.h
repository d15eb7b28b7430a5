// The ranks' connections to the coordinator, and whether each is still there.
#pragma once

#include <optional>
#include <vector>

#include "common/protocol/rpc.capnp.h"
#include "coordinator/service/job_driver.h"

namespace reprise::coordinator {

class Agents {
 public:
  Agents(JobDriver& driver, const msg::Plan& plan);

  JobDriver& driver() { return driver_; }

  // Commands for a rank wait until it has joined.
  void join(input::Joined joined, msg::Host host, wire::CommandSink::Client commands);
  void hear(uint32_t rank) { ranks_[rank].silent_looks = 0; }
  void leave(uint32_t rank);
  void feed(Input input);
  // Has the loop send commands and look at its deadlines again.
  void wake();

  void send_commands();
  void look_for_silence();
  [[nodiscard]] Deadline next_look() const { return next_look_; }

  // One that has been told to end, and is known neither to have done so nor to have lost its lease.
  [[nodiscard]] std::optional<uint32_t> lingering() const;
  // The first that has fallen silent.
  [[nodiscard]] std::optional<uint32_t> silent() const { return silent_; }

 private:
  struct Rank {
    std::optional<wire::CommandSink::Client> commands;
    std::vector<msg::Command> unsent;
    std::string host;
    int silent_looks = 0;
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
