#include "common/protocol/machines/hang_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace reprise::coordinator {
namespace {

using msg::Activity;

constexpr std::chrono::seconds kSuspectAfter{2};

const char* words_for(Activity activity) {
  if (activity == Activity::kStopped) return "it is stopped";
  if (activity == Activity::kBlocked) return "it is blocked";
  if (activity == Activity::kSleeping)
    return "it sleeps or waits for input, and others wait for it";
  if (activity == Activity::kGone) return "it has exited, and others wait for it";
  return "all ranks wait for each other, and this one has entered the fewest collectives";
}

}  // namespace

void HangWatch::note(uint32_t rank, Activity activity) {
  const bool worked = std::exchange(activities_[rank], activity) == Activity::kWorking;
  const bool works = activity == Activity::kWorking;
  working_ = working_ + works - worked;
  if (!works) return;
  // A pause that ended by itself is a part of how this job works.
  note_step(std::exchange(quiet_, {}) / 2);
  tolerating_ = saved_this_quiet_ = false;
}

void HangWatch::restart() {
  quiet_ = {};
  for (uint32_t rank = 0; rank < activities_.size(); ++rank) note(rank, Activity::kWorking);
}

void HangWatch::pass(Clock::duration time) {
  if (is_quiet()) quiet_ += time;
}

bool HangWatch::any(Activity activity) const {
  return std::ranges::find(activities_, activity) != activities_.end();
}

bool HangWatch::is_suspect() const {
  return quiet_ >= kSuspectAfter && (saved_this_quiet_ || !any(Activity::kSleeping));
}

Clock::duration HangWatch::timeout() const {
  return timeout_.value_or(
      std::max<Clock::duration>(kLeastDefault, kStepsInDefault * longest_step_));
}

std::optional<Hang> HangWatch::verdict(std::span<const msg::Progress> ranks) const {
  if (tolerating_ || quiet_ < timeout()) return std::nullopt;
  if (!any(Activity::kStopped)) {
    const bool sleeps = any(Activity::kSleeping);
    // A job in which nobody waits for anybody may be waiting for the world.
    if (!any(Activity::kWaiting) && (sleeps || !timeout_)) return std::nullopt;
    if (sleeps && quiet_ / kPatienceWithSleepers < timeout()) return std::nullopt;
  }
  const auto innocence = [&](uint32_t rank) {
    return std::tuple(-static_cast<int>(activities_[rank]), ranks[rank].calls);
  };
  uint32_t culprit = 0;
  for (uint32_t rank = 1; rank < ranks.size(); ++rank) {
    if (innocence(rank) < innocence(culprit)) culprit = rank;
  }
  const Activity activity = activities_[culprit];
  if (activity == Activity::kGone && !any(Activity::kWaiting)) return std::nullopt;
  return Hang{culprit, activity,
              fmt::format("a hang of {:.0f} s ({})", std::chrono::duration<double>(quiet_).count(),
                          words_for(activity))};
}

}  // namespace reprise::coordinator
