#include "coordinator/policy/training/trainer.h"

#include <algorithm>
#include <future>

#include "coordinator/policy/training/learner.h"
#include "coordinator/policy/training/lessons.h"

namespace reprise::policy {
namespace {

constexpr size_t kNewInARound = 40'000;
constexpr size_t kRoundsInBuffer = 10;
constexpr double kDecisionsInALesson = 800;
constexpr double kKeptShare = 0.07;  // Of those. Neighbours teach much the same.
constexpr int kSweepsInARound = 4;
constexpr double kFirstLearningRate = 2e-3;
constexpr double kLastLearningRate = 3e-5;
// How often the player puts a checkpoint off, or takes any action at all.
constexpr double kDelayChance = 0.25;
constexpr double kWhimChance = 0.02;
// Of a feature's range, to be added at each end.
constexpr float kRangeMargin = 0.02F;

Experience try_all(const Lesson& lesson, const Crossroads& crossroads) {
  Experience experience(crossroads.now);
  for (size_t action = 0; action < kActions; ++action) {
    if (std::isinf(experience.view.regrets[action])) continue;
    const auto [passage, next] = crossroads.try_out(action);
    experience.add(crossroads.now, action, passage, next,
                   lesson.rates(crossroads.seconds, passage.seconds()));
  }
  return experience;
}

std::vector<Experience> play(Network network, uint64_t seed) {
  network.least.fill(-kNever);
  network.most.fill(kNever);
  const Policy policy{Rule::kLearned, std::make_shared<Network>(network)};
  Dice dice(seed);
  std::vector<Experience> played;
  while (played.size() < kNewInARound) {
    const Lesson lesson(dice, kDecisionsInALesson);
    const auto explore = [&](const Crossroads& crossroads, size_t action) {
      if (dice.chance(kKeptShare)) played.push_back(try_all(lesson, crossroads));
      if (dice.chance(kDelayChance)) return kGoOn;
      if (!dice.chance(kWhimChance)) return action;
      const size_t whim = dice.below(kGoOn);
      return std::isinf(Outlook(crossroads.now).regrets(crossroads.now)[whim]) ? action : whim;
    };
    (void)simulate(policy, lesson.job(), lesson.failures(), explore);
  }
  played.erase(played.begin() + kNewInARound, played.end());
  return played;
}

void note_ranges(std::span<const Experience> buffer, Network& network) {
  for (size_t at = 0; at < kFeatureCount; ++at) {
    const auto feature = [at](const Experience& it) { return it.view.features[at]; };
    const float least = feature(*std::ranges::min_element(buffer, {}, feature));
    const float most = feature(*std::ranges::max_element(buffer, {}, feature));
    network.least[at] = least - kRangeMargin * (most - least);
    network.most[at] = most + kRangeMargin * (most - least);
  }
}

}  // namespace

Network train(Training training, const std::function<void(const Round&)>& progress) {
  Dice dice(training.seed);
  Learner learner(dice);
  std::vector<Experience> buffer = std::move(training.logged);
  const size_t logged = buffer.size();
  // The next round is played on a second thread, by the network as it was before this one.
  const auto begin_playing = [&] {
    return std::async(std::launch::async, play, learner.network(), dice.seed());
  };
  std::future<std::vector<Experience>> playing = begin_playing();
  for (uint32_t round = 0; round < training.rounds; ++round) {
    const std::vector<Experience> played = playing.get();
    if (round + 1 < training.rounds) playing = begin_playing();
    if (round < kRoundsInBuffer) {
      buffer.insert(buffer.end(), played.begin(), played.end());
    } else {
      std::ranges::copy(played, buffer.begin() + logged + round % kRoundsInBuffer * kNewInARound);
    }
    const double done = static_cast<double>(round) / training.rounds;
    const double rate = kFirstLearningRate * std::pow(kLastLearningRate / kFirstLearningRate, done);
    double error = 0;
    for (int sweep = 0; sweep < kSweepsInARound; ++sweep) error = learner.sweep(buffer, rate, dice);
    progress({round + 1, buffer.size(), error});
  }
  Network network = learner.network();
  note_ranges(buffer, network);
  return network;
}

}  // namespace reprise::policy
