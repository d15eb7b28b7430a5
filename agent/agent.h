// One rank's keeper: the event loop that joins the AgentMachine to the coordinator, the
// interceptor, the application and MPI. It also serves the interceptor's requests for memory and
// summaries.
#pragma once

#include <optional>

#include "agent/activity.h"
#include "agent/application.h"
#include "agent/gpu_watch.h"
#include "agent/ledger.h"
#include "agent/mail.h"
#include "agent/summaries.h"
#include "agent/tracer.h"
#include "checkpoint/process/sockets/capture.h"
#include "common/protocol/channel.h"
#include "common/protocol/machines/agent_machine.h"
#include "common/protocol/rpc/coordinator_link.h"

namespace reprise {

class Agent final : private AgentMachine::Rank {
 public:
  Agent(MpiKeeper& mpi, CoordinatorLink& coordinator, Tracer& tracer, Ledger ledger,
        Application& application);

  // Until the coordinator says Finish. After an error the MPI job must be launched again.
  Status run();

 private:
  void wait_for_event(Deadline deadline);
  Status handle_events();
  void beat();
  void judge_activity();
  void read_interceptor();
  void on_channel_end();
  [[nodiscard]] bool ends_whole() const;
  void serve(const msg::ToAgent::Body& body, Fd fd);
  void send_summaries();
  void open_slab(const msg::OpenSlab& request);
  void check_regenerated(const msg::Regenerated& request);
  void accept_interceptor();
  void keep_output();
  [[nodiscard]] bool has_died() const;
  Status open_listener();
  void send(msg::ToInterceptor::Body body, std::span<const int> fds);

  void report(uint64_t epoch, msg::Report::Body body) override;
  void warn(std::string_view text) override;
  void tell(msg::ToInterceptor::Body body) override { send(std::move(body), {}); }
  void welcome(msg::Welcome welcome) override;
  void listen(bool on) override;
  void stall(bool on) override { ledger_.stall(on); }
  void forget_stall() override { ledger_.forget_stall(); }
  Status start(const msg::Start& start) override;
  void forget_process() override { application_.memory().clear(); }
  void hold_messages(bool on) override { on ? mpi_.hold() : mpi_.release(); }
  std::vector<msg::MessageCount> sent_messages() override { return mpi_.sent(); }
  bool left_mpi_unfinished() override { return mpi_.unfinished(); }
  uint64_t launches() override { return ledger_.progress().launches.total; }
  Status capture(const msg::Quiet& memory, uint64_t messages) override;
  Result<msg::Offer> freeze(uint64_t cut, bool attached) override;
  void thaw() override { application_.tree()->thaw(); }
  Status save(const msg::Save& save) override;
  void accept_death() override;
  void kill() override;
  void reset() override;
  void finish() override;
  void cancel_save() override { application_.cancel_save(); }
  void lose_node() override;

  MpiKeeper& mpi_;
  CoordinatorLink& coordinator_;
  Tracer& tracer_;
  Ledger ledger_;
  Application& application_;
  Summaries summaries_;
  AgentMachine machine_{*this};
  Mail mail_{coordinator_, [this](msg::Post post) { report(machine_.epoch(), std::move(post)); }};
  ActivityJudge activity_;
  GpuWatch gpus_;

  Fd listener_;
  std::optional<Channel> channel_;
  Fd process_;  // Readable once the process that connected last has ended.
  // That process has died under a parent, whose remarks on it a rollback will undo.
  bool output_in_doubt_ = false;
  bool slabs_opened_ = false;  // Since the last heartbeat, in a job that takes checkpoints.
  msg::Transfer restored_;     // While a restore is under way.
  uint64_t saving_cut_ = 0;
  int64_t saving_since_ = 0;
  std::optional<Status> outcome_;  // Ends the loop.
};

}  // namespace reprise
