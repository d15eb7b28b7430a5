// Seeded numbers that are the same with every standard library.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>

namespace reprise::policy {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t seed() { return engine_(); }
  // Never 0 or 1.
  double unit() { return (static_cast<double>(engine_() >> 12) + 0.5) * 0x1p-52; }
  bool chance(double probability) { return unit() < probability; }
  size_t below(size_t count) { return engine_() % count; }
  double between(double least, double most) { return least + (most - least) * unit(); }
  // Evenly in its logarithm.
  double spread(double least, double most) { return least * std::pow(most / least, unit()); }
  double exponential() { return -std::log(unit()); }
  double normal() {
    const double radius = std::sqrt(2 * exponential());
    return radius * std::cos(2 * std::numbers::pi * unit());
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace reprise::policy
