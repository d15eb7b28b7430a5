// The real AgentMachine, in an event loop as in agent/agent.cc and with a link to the coordinator
// as in common/protocol/rpc/coordinator_link.cc.
#pragma once

#include "common/protocol/machines/agent_machine.h"
#include "tests/simulation/disk.h"

namespace reprise::simulation {

class Agent final : AgentMachine::Rank {
 public:
  Agent(World& world, uint32_t rank);

  void wake();
  void note_work();
  void send_command(msg::Command command);
  void note_coordinator_death();
  [[nodiscard]] bool is_resetting() const { return resetting_ && !gone_; }
  void end_reset();
  // Null if there is none.
  Application* application() { return application_.get(); }

  // Faults.
  void die();
  void partition(Duration time);
  void lose_connection();
  void lose_device() { report(0, msg::DeviceLost{"its GPU is lost"}); }

 private:
  void join();
  void poll();
  void watch_application();
  void read_channel();
  void obey(const msg::Command& command);
  void beat();
  void finish_save(const msg::Save& save);
  // It does nothing else for about so long.
  void work(Duration usual);
  void flush();
  [[nodiscard]] bool has_lost_process() const;

  void report(uint64_t epoch, msg::Report::Body body) override;
  void warn(std::string_view) override {}
  void tell(msg::ToInterceptor::Body body) override;
  void welcome(msg::Welcome welcome) override { tell(std::move(welcome)); }
  void listen(bool on) override;
  void stall(bool) override {}
  void forget_stall() override {}
  Status start(const msg::Start& start) override;
  void forget_process() override {}
  void hold_messages(bool) override {}
  std::vector<msg::MessageCount> sent_messages() override;
  bool left_mpi_unfinished() override { return false; }
  uint64_t launches() override { return progress_.launches.total; }
  Status capture(const msg::Quiet& memory, uint64_t messages) override;
  Result<msg::Offer> freeze(uint64_t cut, bool attached) override;
  void thaw() override;
  Status save(const msg::Save& save) override;
  void accept_death() override {}
  void kill() override;
  void reset() override;
  void finish() override { die(); }
  void cancel_save() override;
  void lose_node() override { die(); }

  World& world_;
  const uint32_t rank_;
  AgentMachine machine_{*this};
  Lane to_coordinator_;
  Lane from_coordinator_;
  Timer loop_;
  Timer heart_;
  Timer joiner_;
  Timer saver_;
  Timer end_;

  uint64_t asked_ = 0;   // The number of the last coordinator that it has asked to join.
  uint64_t joined_ = 0;  // And of the one that it is connected to.
  uint64_t link_epoch_ = 0;
  std::deque<msg::Command> inbox_;
  std::vector<msg::Report> outbox_;
  Deadline busy_until_{};
  Duration beat_period_ = 200ms;
  msg::Progress progress_;

  std::unique_ptr<Application> application_;
  std::shared_ptr<Channel> channel_;
  Snapshot snapshot_{};
  std::optional<msg::Save> finished_save_;
  bool watches_process_ = false;
  bool listening_ = false;
  bool resetting_ = false;
  bool gone_ = false;
};

}  // namespace reprise::simulation
