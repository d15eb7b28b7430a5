// Gives the coordinator's state machine its clock, disk and policy. All calls and callbacks are on
// the event loop's thread, and none but finish() waits for a disk for long.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "checkpoint/catalog/catalog.h"
#include "checkpoint/catalog/event_log.h"
#include "common/base/progress.h"
#include "common/protocol/machines/coordinator_machine.h"
#include "coordinator/service/cost_keeper.h"
#include "coordinator/service/event_hook.h"
#include "coordinator/service/job_disk.h"
#include "coordinator/service/placer.h"
#include "coordinator/service/supervision.h"
#include "coordinator/service/worker.h"

namespace reprise::coordinator {

class JobDriver {
 public:
  static Result<std::unique_ptr<JobDriver>> open(const msg::Plan& plan);

  // Of each agent, before it is said to have joined.
  void note_host(const msg::Host& host);
  [[nodiscard]] bool takes_over() const { return takes_over_; }
  void feed(Input input);
  void tick();
  [[nodiscard]] Deadline next_tick() const;
  // The commands that have arisen since the last call.
  std::vector<effect::Send> take_commands() { return std::exchange(commands_, {}); }
  [[nodiscard]] bool has_commands() const { return !commands_.empty(); }
  Worker& worker() { return worker_; }

  void request_checkpoint(bool stop, std::function<void(const effect::CutEnded&)> done);
  using CollectAnswer = std::function<void(const Result<Collected>&)>;
  void request_collection(size_t keep, CollectAnswer done);
  // JSON: the catalog's description under "job", with the "phase" and the "ranks" as they are now.
  void describe(std::function<void(const Result<std::string>&)> done);

  [[nodiscard]] bool ended() const { return end_.has_value(); }
  // Once the job has ended and its agents have gone: delivers its output and records its end.
  LaunchEnd finish();

 private:
  JobDriver(const msg::Plan& plan, EventLog log, const JobHistory& history, CostKeeper costs,
            Placer placer, std::unique_ptr<OutputRelay> output, const Inheritance& inheritance);

  void apply(effect::Send& send);
  void apply(const effect::Say& said);
  void apply(const effect::Record& record);
  void apply(const effect::Prepare& prepare);
  void apply(effect::ReserveCut reserve);
  void apply(effect::BeginJournal begin);
  void apply(effect::Commit& commit);
  void apply(const effect::CutEnded& ended);
  [[noreturn]] static void apply(effect::Die);
  void apply(const effect::End& end);

  // Ends the process if another run has claimed the job. From any thread.
  void check_claim() const;
  // On the worker, after that check.
  void on_disk(Worker::Task task);
  Status append(JobEvent event);
  void refuse_start(JobEvent start, const Error& why);
  [[nodiscard]] std::vector<msg::Host> host_list() const;
  void schedule();
  void decide();
  void collect_as_requested();
  void keep_profile();
  void keep_metrics(bool running);
  void show_progress();
  // From the worker: for trouble that the job can run on with.
  void warn_once(const Status& status);

  const msg::Plan plan_;
  EventLog log_;
  JobHistory history_;
  CostKeeper costs_;
  Placer placer_;
  Machine machine_;
  std::map<std::string, msg::Host> hosts_;  // By name. The first agent of each serves it.
  bool has_reached_hosts_ = false;
  bool takes_over_ = false;
  StopCause stop_cause_ = StopCause::kWish;
  bool shapes_changed_ = false;
  Deadline profile_due_;
  Deadline time_up_ = Deadline::max();
  Deadline checkpoint_due_ = Deadline::max();  // By the user's period.
  std::vector<effect::Send> commands_;
  std::multimap<uint64_t, std::function<void(const effect::CutEnded&)>> requests_;  // By cut.
  std::vector<std::pair<size_t, CollectAnswer>> collections_;
  std::optional<ProgressLine> progress_;  // Of a save or a restore.
  std::optional<JobEvent> end_;
  std::unique_ptr<OutputRelay> output_;
  EventHook hook_;
  std::atomic<bool> writing_metrics_ = false;

  // Only the worker uses these.
  JobDisk disk_;
  Catalog catalog_;
  DecisionLog decisions_;
  std::set<std::string> warnings_;
  Worker worker_;
};

}  // namespace reprise::coordinator
