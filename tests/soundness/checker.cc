#include "tests/soundness/checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace reprise::soundness {
namespace {

using exec::Fault;
using exec::Observation;

bool holds(DeviceRange outer, DeviceRange inner) {
  return outer.begin <= inner.begin && inner.begin < inner.end && inner.end <= outer.end;
}

// In another order, or on other contents, a launch that ended may run for ever.
uint64_t patience(const Observation& undisturbed) { return 4 * undisturbed.steps + 20'000; }

class LaunchCheck {
 public:
  LaunchCheck(Subject& subject, const KernelLaunch& launch, const Memory& memory,
              const CheckOptions& options)
      : subject_(subject),
        launch_(launch),
        before_(memory),
        options_(options),
        dice_(options.seed),
        judgement_(subject.judge(launch, memory)),
        footprint_(judgement_.footprint),
        after_(memory) {}

  Findings run() {
    findings_.verdict = judgement_.verdict;
    findings_.reason = judgement_.reason();
    findings_.undisturbed = subject_.run(launch_, after_, {0, options_.max_steps});
    const Observation& seen = findings_.undisturbed;
    findings_.is_idempotent = seen.outcome.ok() && common(seen.read_first, seen.written).empty();
    if (seen.outcome.fault == Fault::kUnsupported) return std::move(findings_);
    take_in_footprint();
    check_execution(seen);
    if (!seen.outcome.ok()) return std::move(findings_);

    for (unsigned i = 0; i < options_.other_schedules; ++i) {
      if (is_usable_ || findings_.is_idempotent) check_other_schedule();
    }
    if (is_usable_ && options_.other_contents != nullptr) check_other_contents();
    for (unsigned i = 0; i < options_.reruns && is_judged_idempotent(); ++i) check_rerun();
    return std::move(findings_);
  }

 private:
  [[nodiscard]] bool is_judged_idempotent() const {
    return judgement_.verdict == Verdict::kIdempotent;
  }

  void report(Rule rule, std::string text) {
    const auto is_same = [&](const Violation& known) { return known.rule == rule; };
    if (std::ranges::none_of(findings_.violations, is_same)) {
      findings_.violations.push_back({rule, std::move(text)});
    }
  }

  void expect_none(const ByteSet& bytes, Rule rule, std::string_view what) {
    if (!bytes.empty()) report(rule, fmt::format("{}: {}", what, describe(bytes)));
  }

  [[nodiscard]] bool is_in_place(const Box& box, bool is_written) const {
    if (box.rows == 0 || (box.rows > 1 && box.pitch_bytes <= box.run_bytes)) return false;
    const DeviceRange hull = box.hull();
    const auto is_home = [&](DeviceRange range) { return holds(range, hull); };
    if (std::ranges::any_of(subject_.variable_ranges(), is_home)) return true;
    if (is_written) return is_home(before_.allocations().find(hull.begin).value_or(DeviceRange{}));
    const auto mapping = before_.find(hull.begin);
    return mapping && is_home({mapping->begin, mapping->begin + mapping->size_bytes});
  }

  ByteSet checked_set_of(const std::vector<Box>& boxes, bool are_written) {
    for (const Box& box : boxes) {
      if (is_in_place(box, are_written)) continue;
      report(Rule::kWellFormed,
             fmt::format("the box of {} runs of {} bytes, {} apart from {:#x}, is out of place",
                         box.rows, box.run_bytes, box.pitch_bytes, raw(box.begin)));
      is_usable_ = false;
      return {};
    }
    return set_of(boxes);
  }

  void take_in_footprint() {
    if (footprint_.bounded == (judgement_.verdict == Verdict::kUnknown)) {
      report(Rule::kWellFormed, "a launch must be unknown exactly when it is not bounded");
    }
    is_usable_ = footprint_.bounded;
    if (!is_usable_) return;
    may_read_first_ = checked_set_of(footprint_.may_read_first, false);
    may_write_ = checked_set_of(footprint_.may_write, true);
    must_write_ = checked_set_of(footprint_.must_write, true);
    unsteady_ = checked_set_of(footprint_.may_write_unsteadily, true);
  }

  // What holds for any execution, on any contents.
  void check_execution(const Observation& seen) {
    if (!is_usable_) return;
    expect_none(without(without(seen.read_first, subject_.constants()), may_read_first_),
                Rule::kReadsCovered, "read first, and not in may_read_first");
    expect_none(without(seen.written, may_write_), Rule::kWritesCovered,
                "written, and not in may_write");
    if (seen.stray != Observation::Stray::kNone && !options_.indices_may_stray) {
      report(Rule::kStaysInside, seen.outcome.detail);
    }
    if (is_judged_idempotent() || footprint_.spares_its_inputs) {
      expect_none(common(seen.read_first, seen.written), Rule::kIdempotent,
                  "both read first and written");
    }
    if (!seen.outcome.ok()) return;
    expect_none(without(must_write_, seen.written), Rule::kMustWrite,
                "in must_write, and not written");
    expect_none(without(written_by_only_one(seen), unsteady_), Rule::kSteady,
                "written by only one of two executions, and not in may_write_unsteadily");
  }

  [[nodiscard]] ByteSet written_by_only_one(const Observation& seen) const {
    const ByteSet& usual = findings_.undisturbed.written;
    ByteSet bytes = without(seen.written, usual);
    for (const DeviceRange& range : without(usual, seen.written)) bytes.push_back(range);
    return set_of(std::move(bytes));
  }

  void check_other_schedule() {
    Memory memory = before_;
    const exec::Schedule schedule{dice_.next(), patience(findings_.undisturbed)};
    const Observation seen = subject_.run(launch_, memory, schedule);
    check_execution(seen);
    if (!seen.outcome.ok()) return;
    const ByteSet unsteady = written_by_only_one(seen);
    findings_.is_idempotent &= unsteady.empty() && common(seen.read_first, seen.written).empty();
    if (is_judged_idempotent()) {
      expect_none(unsteady, Rule::kIdempotent, "written under only one of two schedules");
    }
    if (!is_usable_ || !footprint_.deterministic || seen.may_race || findings_.undisturbed.may_race)
      return;
    const ByteSet differences = memory.differences(after_);
    if (differences.empty() || may_race_in_shared_memory(schedule) || may_race_in_shared_memory({}))
      return;
    expect_none(differences, Rule::kDeterministic, "differs between schedules");
  }

  // Too slow to ask of every run.
  bool may_race_in_shared_memory(exec::Schedule schedule) {
    schedule.watches_shared_memory = true;
    return subject_.run(launch_, Memory(before_), schedule).may_race;
  }

  void check_other_contents() {
    Memory memory = *options_.other_contents;
    check_execution(subject_.run(launch_, memory, {dice_.next(), patience(findings_.undisturbed)}));
  }

  // The last run is in the ordinary order, so that even a launch with races has one right result.
  void check_rerun() {
    Memory memory = before_;
    do {
      subject_.run(launch_, memory, random_stop(dice_, findings_.undisturbed));
    } while (dice_.percent(20));
    const Observation seen = subject_.run(launch_, memory, {0, patience(findings_.undisturbed)});
    if (!seen.outcome.ok()) report(Rule::kRerun, "run again: " + seen.outcome.detail);
    expect_none(memory.differences(after_), Rule::kRerun, "differs from the undisturbed result");
  }

  Subject& subject_;
  const KernelLaunch& launch_;
  const Memory& before_;
  const CheckOptions& options_;
  Dice dice_;
  const Judgement judgement_;
  const Footprint& footprint_;
  Memory after_;
  bool is_usable_ = false;  // The footprint is bounded, and the sets below hold it.
  ByteSet may_read_first_;
  ByteSet may_write_;
  ByteSet must_write_;
  ByteSet unsteady_;
  Findings findings_;
};

}  // namespace

std::string_view name_of(Rule rule) {
  constexpr std::array kNames{"well formed", "reads covered", "writes covered", "stays inside",
                              "must write",  "steady",        "deterministic",  "idempotent",
                              "rerun",       "replay"};
  return kNames.at(static_cast<size_t>(rule));
}

Findings check_launch(Subject& subject, const KernelLaunch& launch, const Memory& memory,
                      const CheckOptions& options) {
  return LaunchCheck(subject, launch, memory, options).run();
}

exec::Schedule random_stop(Dice& dice, const Observation& undisturbed) {
  const uint64_t accesses = undisturbed.accesses;
  return {dice.next(), patience(undisturbed), dice.below(accesses + accesses / 8 + 1),
          static_cast<uint32_t>(dice.below(4))};
}

}  // namespace reprise::soundness
