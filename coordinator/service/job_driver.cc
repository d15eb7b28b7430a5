#include "coordinator/service/job_driver.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "checkpoint/catalog/metrics.h"
#include "checkpoint/catalog/profile_files.h"
#include "checkpoint/store/host_files.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/protocol/run_claim.h"

namespace reprise::coordinator {
namespace {

constexpr std::chrono::seconds kLastWritesLimit{120};
constexpr std::chrono::seconds kProfilePeriod{1};

double unix_seconds() { return seconds_of(unix_nanoseconds()); }

// A collector never sees half of it, and may be another user.
Status replace_metrics(const std::string& path, const std::string& text) {
  const std::string draft = fmt::format("{}.{:016x}", path, random_u64());
  const Fd file = REPRISE_TRY(open_file(draft, O_WRONLY | O_CREAT | O_EXCL, 0644));
  Status status = write_all(file.get(), bytes_of(text));
  if (status && rename(draft.c_str(), path.c_str()) != 0) status = errno_error("cannot replace it");
  if (!status) unlink(draft.c_str());
  return status;
}

Result<Inheritance> inherit(const JobPaths& paths, const JobHistory& history) {
  const Store store(paths.store());
  Inheritance inheritance{history.epoch, 0, history.launches, history.injected};
  inheritance.cut = REPRISE_TRY(store.highest_id());
  if (history.epoch != 0) return inheritance;
  // A job whose log has been lost must not be taken for a new one.
  const std::vector<uint64_t> listed = REPRISE_TRY(store.list());
  for (const uint64_t id : listed) {
    const Result<msg::Manifest> manifest = store.read(id);
    inheritance.epoch = std::max<uint64_t>(inheritance.epoch, manifest ? manifest->epoch : 1);
  }
  return inheritance;
}

}  // namespace

Result<std::unique_ptr<JobDriver>> JobDriver::open(const msg::Plan& plan) {
  const JobPaths paths(plan.agents.directory);
  if (has_lost_claim(paths.directory(), plan.claim)) return Error{kOustedText};
  const std::vector<JobEvent> events = REPRISE_TRY(read_events(paths.directory()));
  const JobHistory history = JobHistory::of(events);
  CostKeeper costs({plan.ranks, plan.agents.rank.save == msg::SaveMode::kDriver,
                    read_step_shapes(paths), events},
                   events.empty() || history.end ? std::nullopt : read_sign_of_life(paths));
  Placer placer = REPRISE_TRY(Placer::make(plan, events, Clock::now()));
  const Inheritance inheritance = REPRISE_TRY(inherit(paths, history));
  EventLog log = REPRISE_TRY(EventLog::open(paths.directory()));
  auto output = REPRISE_TRY(OutputRelay::start(paths, plan.ranks, STDOUT_FILENO, STDERR_FILENO));
  return std::unique_ptr<JobDriver>(new JobDriver(plan, std::move(log), history, std::move(costs),
                                                  std::move(placer), std::move(output),
                                                  inheritance));
}

JobDriver::JobDriver(const msg::Plan& plan, EventLog log, const JobHistory& history,
                     CostKeeper costs, Placer placer, std::unique_ptr<OutputRelay> output,
                     const Inheritance& inheritance)
    : plan_(plan),
      log_(std::move(log)),
      history_(history),
      costs_(std::move(costs)),
      placer_(std::move(placer)),
      machine_(plan, inheritance, Clock::now(),
               [this](const CutRequest& request) {
                 return placer_.advise(request, costs_.model(), Clock::now());
               }),
      profile_due_(Clock::now() + kProfilePeriod),
      output_(std::move(output)),
      hook_(plan.hook_command, plan.agents.directory),
      disk_(JobPaths(plan.agents.directory), *output_,
            {.ranks = plan.ranks,
             .has_committed = history.committed != 0,
             .failed_before = history.ended_as(Outcome::kFailed)}),
      catalog_(plan.agents.directory, true),
      decisions_(JobPaths(plan.agents.directory)) {
  costs_.observe(machine_, {}, unix_seconds());
  worker_.run([this] { warn_once(catalog_.refresh()); });
}

void JobDriver::check_claim() const {
  if (has_lost_claim(plan_.agents.directory, plan_.claim)) _exit(kExitOurFailure);
}

void JobDriver::on_disk(Worker::Task task) {
  worker_.run([this, task = std::move(task)] {
    check_claim();
    task();
  });
}

void JobDriver::note_host(const msg::Host& host) {
  if (!plan_.agents.pack_secret.empty()) hosts_.try_emplace(host.name, host);
}

std::vector<msg::Host> JobDriver::host_list() const {
  std::vector<msg::Host> hosts;
  hosts.reserve(hosts_.size());
  for (const auto& [name, host] : hosts_) hosts.push_back(host);
  return hosts;
}

void JobDriver::feed(Input input) {
  if (const auto* joined = std::get_if<input::Joined>(&input)) takes_over_ |= joined->epoch != 0;
  if (auto* reported = std::get_if<input::Reported>(&input)) {
    if (auto* shape = std::get_if<msg::StepShape>(&reported->report.body)) {
      shapes_changed_ = true;
      costs_.model().note(reported->rank, *shape);
    }
  }
  std::vector<Effect> effects = machine_.step(std::move(input), Clock::now());
  machine_.will_undo_work() ? output_->doubt_all_but(machine_.rank_at_fault()) : output_->trust();
  costs_.observe(machine_, effects, unix_seconds());
  for (Effect& effect : effects) {
    if (!ended()) std::visit([this](auto& held) { this->apply(held); }, effect);
  }
  schedule();
  collect_as_requested();
  if (machine_.phase() != Phase::kSaving && machine_.phase() != Phase::kStarting) {
    progress_.reset();
  } else if (!progress_) {
    progress_.emplace();
  }
}

void JobDriver::tick() {
  if (Clock::now() >= checkpoint_due_) {
    checkpoint_due_ = Deadline::max();
    feed(input::CheckpointWanted{});
  }
  if (Clock::now() >= placer_.stop_time()) {
    placer_.note_stopping();
    stop_cause_ = StopCause::kDeadline;
    feed(input::Preempted{"the deadline is near", true});
  }
  if (Clock::now() >= placer_.decision_time()) decide();
  if (Clock::now() >= machine_.next_tick()) feed(input::Tick{});
  if (Clock::now() >= time_up_) {
    time_up_ = Deadline::max();
    feed(input::TimeUp{});
  }
  if (Clock::now() < profile_due_) return;
  keep_profile();
  keep_metrics(true);
  show_progress();
}

Deadline JobDriver::next_tick() const {
  return std::min({checkpoint_due_, placer_.decision_time(), placer_.stop_time(),
                   machine_.next_tick(), time_up_, profile_due_});
}

// The job runs as well without these files, so a failure to write them is not told.
void JobDriver::keep_profile() {
  profile_due_ = Clock::now() + kProfilePeriod;
  const JobPaths paths(plan_.agents.directory);
  on_disk([] {});  // Only to check the claim, even while nothing else is written.
  // Until it has logged something, the sign is still that of the coordinator before.
  if (machine_.phase() >= Phase::kStarting)
    worker_.run([paths] { (void)write_sign_of_life(paths, unix_seconds()); });
  if (std::exchange(shapes_changed_, false))
    worker_.run(
        [paths, shapes = costs_.model().shapes()] { (void)write_step_shapes(paths, shapes); });
}

void JobDriver::keep_metrics(bool running) {
  if (plan_.metrics_file.empty() || (writing_metrics_.exchange(true) && running)) return;
  JobHistory now = history_;
  if (running && machine_.phase() >= Phase::kStarting)
    now.launches = machine_.progress().launches();
  worker_.run([this, text = format_metrics(now, plan_.agents.directory, running, unix_seconds())] {
    if (!replace_metrics(plan_.metrics_file, text)) {
      warn_once(Error{"cannot write --metrics " + plan_.metrics_file,
                      "check that its directory is writable, and has room"});
    }
    writing_metrics_ = false;
  });
}

void JobDriver::show_progress() {
  if (!progress_) return;
  msg::Transfer all;
  for (const msg::Progress& rank : machine_.progress().ranks()) {
    all.done_bytes += rank.transfer.done_bytes;
    all.total_bytes += rank.transfer.total_bytes;
  }
  progress_->show(machine_.phase() == Phase::kSaving ? "saving a checkpoint" : "restoring",
                  all.done_bytes, all.total_bytes);
}

void JobDriver::request_collection(size_t keep, CollectAnswer done) {
  if (ended()) return done(Error{"the job is ending", "try again"});
  collections_.emplace_back(keep, std::move(done));
  collect_as_requested();
}

// A later save begins only behind this in the worker's queue.
void JobDriver::collect_as_requested() {
  if (machine_.phase() < Phase::kRunning || machine_.phase() > Phase::kSnapshotting) return;
  for (auto& [keep, done] : std::exchange(collections_, {})) {
    on_disk([this, keep = keep, done = std::move(done)] {
      worker_.reply([done, collected = disk_.collect(keep, Compaction::kAll)] { done(collected); });
    });
  }
}

// The period is time spent running, so a slow checkpoint cannot crowd the job out.
void JobDriver::schedule() {
  const bool running = machine_.phase() == Phase::kRunning;
  placer_.schedule(running, costs_.model(), Clock::now());
  if (!running || plan_.every_nanoseconds == 0) {
    checkpoint_due_ = Deadline::max();
  } else if (checkpoint_due_ == Deadline::max()) {
    checkpoint_due_ = Clock::now() + std::chrono::nanoseconds(plan_.every_nanoseconds);
  }
}

// The job runs as well without the log of decisions, so a failure to write it is not told.
void JobDriver::decide() {
  LoggedDecision decided =
      placer_.decide(costs_.model(), machine_.progress().ranks(),
                     {machine_.serving_cut(), machine_.shuns_local_tier()}, Clock::now());
  decided.unix_seconds = unix_seconds();
  if (decided.decision.action != policy::kGoOn) {
    feed(input::CheckpointWanted{});
    if (machine_.phase() == Phase::kRunning) return;  // The job can no longer be cut.
  }
  on_disk([this, decided] { (void)decisions_.append(decided); });
}

void JobDriver::request_checkpoint(bool stop, std::function<void(const effect::CutEnded&)> done) {
  if (ended()) return done({0, "the job has ended"});
  requests_.emplace(machine_.serving_cut(), std::move(done));
  feed(input::CheckpointWanted{stop, true});
}

void JobDriver::describe(std::function<void(const Result<std::string>&)> done) {
  std::vector<std::string> ranks;
  for (const msg::Progress& rank : machine_.progress().ranks()) {
    ranks.push_back(fmt::format(
        R"({{"rank":{},"launches":{},"calls":{},"steps":{},"region_launches":{},"region_copied_aside":{}}})",
        ranks.size(), rank.launches.total, rank.calls, rank.steps, rank.region.launches,
        rank.region.copied_aside_bytes));
  }
  std::string live =
      fmt::format(R"("phase":"{}","ranks":[{}])", name_of(machine_.phase()), fmt::join(ranks, ","));
  worker_.run([this, live = std::move(live), done = std::move(done)] {
    Result<std::string> json = catalog_.describe();
    if (json) json = fmt::format(R"({{{},"job":{}}})", live, *json);
    worker_.reply([done, json = std::move(json)] { done(json); });
  });
}

void JobDriver::apply(effect::Send& send) {
  if (auto* start = std::get_if<msg::Start>(&send.command.body)) start->hosts = host_list();
  commands_.push_back(std::move(send));
}

void JobDriver::apply(effect::Die) {
  raise(SIGKILL);
  std::abort();
}

void JobDriver::apply(const effect::Say& said) { say_line(said.line); }

void JobDriver::apply(const effect::Record& record) {
  Status logged = append(record.event);
  if (record.event.kind == EventKind::kStarted) {
    if (plan_.limit_nanoseconds != 0)
      time_up_ =
          std::min(time_up_, Clock::now() + std::chrono::nanoseconds(plan_.limit_nanoseconds));
    // Without this event, a later run would take the files that this one changes for the originals.
    if (logged) logged = log_.sync();
    if (!logged) return refuse_start(record.event, logged.error());
  }
  if (record.event.kind == EventKind::kRecovery && record.event.rung == RecoveryRung::kRelaunch)
    on_disk([this, id = record.event.checkpoint] { warn_once(disk_.renew_partners(id)); });
  on_disk([this, logged, kind = record.event.kind] {
    warn_once(logged ? log_.sync() : logged);
    // An abandoned save may have filled the disk.
    if (kind != EventKind::kCommitted && kind != EventKind::kAbandoned) return;
    const auto collected = disk_.collect(plan_.keep, Compaction::kHalfEmpty);
    if (!collected) warn_once(collected.error());
    warn_once(catalog_.refresh());
  });
}

void JobDriver::refuse_start(JobEvent start, const Error& why) {
  JobEvent end = std::move(start);
  end.text = fmt::format("cannot start the job: {}; make room in its directory", why.text());
  end.kind = EventKind::kFinished;
  end.outcome = Outcome::kRefused;
  end.status = kExitOurFailure;
  for (uint32_t rank = 0; rank < plan_.ranks; ++rank)
    commands_.push_back({rank, {end.epoch, msg::Finish{}}});
  apply(effect::End{end});
}

void JobDriver::apply(const effect::Prepare& prepare) {
  if (!hosts_.empty() && !std::exchange(has_reached_hosts_, true)) {
    const auto hosts = std::make_shared<HostFiles>(
        HostFiles::Settings{.store = JobPaths(plan_.agents.directory).store(),
                            .hosts = host_list(),
                            .secret = plan_.agents.pack_secret,
                            .patience = std::chrono::nanoseconds(plan_.node_timeout_nanoseconds)});
    worker_.run([this, hosts] { disk_.reach(hosts); });
  }
  on_disk([this, prepare] {
    worker_.reply([this, point = disk_.prepare(prepare)] { feed(input::Prepared{point}); });
  });
}

void JobDriver::apply(effect::ReserveCut reserve) {
  on_disk([this, reserve] { disk_.reserve(reserve.cut); });
}

void JobDriver::apply(effect::BeginJournal begin) {
  on_disk([this, cut = begin.cut] {
    worker_.reply(
        [this, begun = input::JournalBegun{cut, disk_.begin_journal(cut)}] { feed(begun); });
  });
}

void JobDriver::apply(effect::Commit& commit) {
  on_disk([this, commit = std::move(commit)] {
    const input::Committed committed{commit.point.checkpoint, disk_.commit(commit)};
    worker_.reply([this, committed] { feed(committed); });
  });
}

void JobDriver::apply(const effect::CutEnded& ended) {
  while (!requests_.empty() && requests_.begin()->first <= ended.cut) {
    requests_.extract(requests_.begin()).mapped()(ended);
  }
}

void JobDriver::apply(const effect::End& end) {
  end_ = end.event;
  end_->unix_seconds = unix_seconds();
  for (const auto& [cut, done] : std::exchange(requests_, {})) done({0, "the job has ended"});
  for (const auto& [keep, done] : std::exchange(collections_, {})) request_collection(keep, done);
}

Status JobDriver::append(JobEvent event) {
  check_claim();
  event.unix_seconds = end_ ? end_->unix_seconds : unix_seconds();
  costs_.complete(event, machine_);
  placer_.complete(event, Clock::now());
  history_.apply(event);
  Status logged = log_.append(event);
  hook_.post(event);
  return logged;
}

void JobDriver::warn_once(const Status& status) {
  if (!status && warnings_.insert(status.error().cause).second) say_line(status.error().text());
}

LaunchEnd JobDriver::finish() {
  keep_profile();
  if (plan_.no_recovery) output_->trust();
  output_->drain(end_->outcome == Outcome::kCompleted || end_->outcome == Outcome::kFailed);
  if (!end_->text.empty()) say_line(end_->text);
  on_disk([this, logged = append(*end_)] {
    warn_once(logged ? log_.sync() : logged);
    warn_once(output_->sync());
    warn_once(catalog_.refresh());
  });
  keep_metrics(false);
  if (!worker_.wait_idle(Clock::now() + kLastWritesLimit)) {
    say("ending took more than {} s, waiting for the job directory's disk",
        kLastWritesLimit.count());
  }
  hook_.drain(machine_.is_preempted());
  const bool is_short = end_->status == 0 && output_->lost_lines();
  if (stop_cause_ == StopCause::kWish && machine_.is_preempted()) stop_cause_ = StopCause::kSignal;
  return {end_->outcome, is_short ? kExitOurFailure : end_->status, stop_cause_,
          end_->rank.value_or(UINT32_MAX)};
}

}  // namespace reprise::coordinator
