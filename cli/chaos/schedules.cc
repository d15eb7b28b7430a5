#include "cli/chaos/schedules.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <sstream>

#include "coordinator/policy/simulation/dice.h"
#include "coordinator/supervisor/injections.h"

namespace reprise::cli::chaos {
namespace {

using policy::Dice;

constexpr size_t kRecoveryPhases = 3;  // The last of kFaultPhases.
constexpr size_t kCheckpointPhases = kFaultPhases.size() - kRecoveryPhases;
constexpr double kTraceFailuresInARun = 2;

bool is_among(std::string_view kind, std::initializer_list<std::string_view> kinds) {
  return std::ranges::count(kinds, kind) != 0;
}

// In steps of a thousandth.
double draw_share(Dice& dice) { return static_cast<double>(dice.below(1000)) / 1000; }

struct Moment {
  std::string text;  // As --inject takes it.
  bool is_at_launch = false;
};

Moment by_time(const Target& target, double share) {
  const double seconds = target.start_seconds + share * target.run_seconds;
  return {fmt::format("after={:.0f}ms", 1e3 * seconds)};
}

Moment by_progress(const Target& target, double share) {
  if (target.launches == 0) return by_time(target, share);
  return {fmt::format("launch={}", static_cast<uint64_t>(share * target.launches)), true};
}

Moment in_phase(std::string_view phase, uint64_t count) {
  return {fmt::format("phase={},count={}", phase, count)};
}

// The job's own start is the first to prepare and to start.
Moment in_recovery(Dice& dice, const std::string& kind) {
  const bool needs_application = kind == "kill" || needs_launches(kind);
  const std::string_view phase =
      needs_application ? "starting"
                        : kFaultPhases.at(kCheckpointPhases + dice.below(kRecoveryPhases));
  return in_phase(phase, phase == "halting" ? 1 : 2);
}

struct Fault {
  std::string kind;
  uint64_t rank = 0;
  Moment moment;
};

// A fault that comes back at the same point is rightly taken for the application's own, so no rank
// gets two at one moment, nor two of a kind that may well fall on one launch. One that is aimed at
// a phase or a time waits for a launch, often the first after a checkpoint.
bool may_coincide(const Fault& one, const Fault& other) {
  if (one.rank != other.rank) return false;
  if (one.moment.text == other.moment.text) return true;
  return one.kind == other.kind && needs_launches(one.kind) &&
         !(one.moment.is_at_launch && other.moment.is_at_launch);
}

bool rolls_back(const Fault& fault) {
  return is_among(fault.kind, {"sticky", "kill", "hang", "nccl"});
}

class ScheduleMaker {
 public:
  ScheduleMaker(Dice& dice, const Target& target) : dice_(dice), target_(target) {}

  // Does nothing if no rank can take it.
  void add(const std::string& kind, const Moment& moment) {
    const uint64_t first = dice_.below(target_.ranks);
    for (uint32_t step = 0; step < target_.ranks; ++step) {
      const Fault fault{kind, (first + step) % target_.ranks, moment};
      if (std::ranges::none_of(faults_, std::bind_front(may_coincide, fault)))
        return faults_.push_back(fault);
    }
  }

  Moment draw_moment(const std::string& kind) {
    if (target_.has_phases && std::ranges::any_of(faults_, rolls_back) && dice_.below(2) == 0)
      return in_recovery(dice_, kind);
    if (!faults_.empty() && target_.ranks > 1 && dice_.below(4) == 0) return faults_.back().moment;
    const uint64_t way = dice_.below(10);
    if (target_.has_phases && way < 3) {
      const char* phase = kFaultPhases.at(dice_.below(kCheckpointPhases));
      return in_phase(phase, 1 + dice_.below(2));
    }
    return (way == 3 ? by_time : by_progress)(target_, draw_share(dice_));
  }

  [[nodiscard]] size_t size() const { return faults_.size(); }

  [[nodiscard]] Schedule schedule() const {
    Schedule texts;
    for (const auto& [kind, rank, moment] : faults_) {
      const bool awaits_check = kind == "corrupt" && target_.has_phases;
      texts.push_back(fmt::format("{}:rank={},{}{}", kind, rank, moment.text,
                                  awaits_check ? ",verified=yes" : ""));
    }
    return texts;
  }

 private:
  Dice& dice_;
  const Target& target_;
  std::vector<Fault> faults_;
};

// Empty if it has none.
std::string objection_to(const std::string& kind, const ChaosFlags& flags) {
  if (flags.unprotected && is_among(kind, {"coordinator", "disk-full"}))
    return "it strikes Reprise's own protection, which --unprotected leaves out";
  const auto analysis = flags.run_options.find("--analysis");
  if (kind == "corrupt" && !flags.unprotected && analysis != flags.run_options.end() &&
      analysis->second == "off")
    return "no launch is verified with --analysis off";
  return "";
}

}  // namespace

std::string kind_of(std::string_view fault) {
  return std::string(fault.substr(0, fault.find(':')));
}

bool has_kind(const Schedule& schedule, std::string_view kind) {
  return std::ranges::count(schedule, kind, kind_of) != 0;
}

bool needs_launches(const std::string& kind) {
  return is_among(kind, {"kernel", "corrupt", "sticky", "hang", "nccl"});
}

Result<std::vector<std::string>> choose_kinds(const ChaosFlags& flags) {
  std::vector<std::string> kinds;
  if (flags.faults.empty() || flags.faults == "all") {
    for (const std::string kind : kFaultKinds) {
      // No checkpoint code can answer what nobody is told of.
      if (objection_to(kind, flags).empty() && !(flags.unprotected && kind == "corrupt"))
        kinds.push_back(kind);
    }
    return kinds;
  }
  std::istringstream names(flags.faults);
  for (std::string kind; std::getline(names, kind, ',');) {
    if (std::ranges::count(kFaultKinds, kind) == 0) {
      return Error{fmt::format("--faults: there is no fault of the kind `{}`", kind),
                   fmt::format("use some of {}", fmt::join(kFaultKinds, ","))};
    }
    if (const std::string objection = objection_to(kind, flags); !objection.empty())
      return Error{fmt::format("--faults {}: {}", kind, objection), "leave it out"};
    if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  }
  return kinds;
}

std::vector<Schedule> draw_schedules(const Draw& draw, const Target& target) {
  Dice dice(draw.seed);
  std::vector<std::string> leaders;
  std::vector<Schedule> schedules;
  while (schedules.size() < draw.runs) {
    if (leaders.empty()) leaders = draw.kinds;
    std::swap(leaders[dice.below(leaders.size())], leaders.back());
    ScheduleMaker maker(dice, target);
    maker.add(leaders.back(), maker.draw_moment(leaders.back()));
    leaders.pop_back();
    for (uint64_t more = dice.below(draw.most_faults); more > 0; --more) {
      const std::string& kind = draw.kinds[dice.below(draw.kinds.size())];
      maker.add(kind, maker.draw_moment(kind));
    }
    schedules.push_back(maker.schedule());
  }
  return schedules;
}

std::vector<Schedule> replay_trace(const Draw& draw, const Target& target,
                                   std::vector<double> seconds) {
  seconds.erase(std::unique(seconds.begin(), seconds.end()), seconds.end());
  const double mean_gap = seconds.size() > 1 ? seconds.back() / (seconds.size() - 1) : 1;
  const double stretch = kTraceFailuresInARun * mean_gap;
  Dice dice(draw.seed);
  std::vector<Schedule> schedules;
  for (size_t next = 0; next < seconds.size() && schedules.size() < draw.runs;) {
    // Quiet stretches are skipped: a run begins shortly before the next failure.
    const double begin = seconds[next] - draw_share(dice) * stretch / 2;
    ScheduleMaker maker(dice, target);
    do {
      const std::string& kind = draw.kinds[dice.below(draw.kinds.size())];
      maker.add(kind, by_progress(target, (seconds[next++] - begin) / stretch));
    } while (next < seconds.size() && seconds[next] < begin + stretch &&
             maker.size() < draw.most_faults);
    schedules.push_back(maker.schedule());
  }
  return schedules;
}

}  // namespace reprise::cli::chaos
