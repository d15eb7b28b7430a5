// Seeded choices that are the same with every compiler and library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace reprise::soundness {

// SplitMix64. Draw once in a statement: the order of a call's arguments is the compiler's choice.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) { state_ = next(); }

  uint64_t next() {
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }
  uint64_t below(uint64_t bound) { return next() % bound; }
  // Both ends included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(below(high - low + 1));
  }
  bool percent(unsigned chance) { return below(100) < chance; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

 private:
  uint64_t state_;
};

}  // namespace reprise::soundness
