// Computations that are compiled for the device and for the host, and must agree.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define PORTABLE __host__ __device__ inline
#define NOT_INLINED __noinline__
#else
#define PORTABLE inline
#define NOT_INLINED
#endif

namespace portable {

PORTABLE uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

template <typename T>
PORTABLE uint64_t mix_as(uint64_t first, uint64_t second) {
  const T a = static_cast<T>(first);
  const T b = static_cast<T>(second);
  const T divisor = static_cast<T>(b >> (first % (8 * sizeof(T))) | 2) & ~T{1};
  const T values[] = {static_cast<T>(a / divisor),
                      static_cast<T>(a % divisor),
                      static_cast<T>(a / 7),
                      a < b ? a : b,
                      static_cast<T>(a >> 3),
                      static_cast<T>(~a ^ b),
                      static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b))};
  uint64_t hash = 0;
  for (const T value : values) hash = scramble(hash + static_cast<uint64_t>(value));
  return hash;
}

PORTABLE uint64_t integers(uint64_t seed) {
  const uint64_t a = scramble(seed + 1);
  const uint64_t b = scramble(a);
  const auto wide =
      static_cast<unsigned __int128>(a) * b + (static_cast<unsigned __int128>(b) << 61);
  return mix_as<int8_t>(a, b) + mix_as<uint8_t>(a, b) + mix_as<int16_t>(a, b) +
         mix_as<uint16_t>(a, b) + mix_as<int32_t>(a, b) + mix_as<uint32_t>(a, b) +
         mix_as<int64_t>(a, b) + mix_as<uint64_t>(a, b) + static_cast<uint64_t>(wide >> 64) +
         static_cast<uint64_t>(wide % (a | 1));
}

struct Triple {
  int8_t small;
  double real;
  int32_t words[3];
};

NOT_INLINED PORTABLE Triple rotated(Triple t, unsigned by) {
  return {static_cast<int8_t>(-t.small), t.real * 2, {t.words[by % 3], t.words[(by + 1) % 3], 5}};
}

NOT_INLINED PORTABLE uint64_t fibonacci(unsigned n) {
  return n < 2 ? n : 3 * fibonacci(n - 1) ^ fibonacci(n - 2);
}

struct Step {
  PORTABLE virtual uint64_t after(uint64_t x) const { return x / 2; }
};
struct OddStep : Step {
  PORTABLE uint64_t after(uint64_t x) const override { return 3 * x + 1; }
};
NOT_INLINED PORTABLE uint64_t take_step(const Step& step, uint64_t x) { return step.after(x); }

// Loops of different lengths, recursion, virtual calls, structs by value and a local array.
PORTABLE uint64_t control(uint64_t seed) {
  const Step even;
  const OddStep odd;
  uint64_t counts[13] = {};
  for (uint64_t x = seed + 1; x != 1; x = take_step(x % 2 == 1 ? odd : even, x)) ++counts[x % 13];
  const auto word = static_cast<int32_t>(seed);
  const Triple t = rotated({static_cast<int8_t>(seed % 100), 1.5 * word, {word, -word, 9}}, seed);
  return scramble(counts[seed % 13] + fibonacci(seed % 11)) + t.small + t.words[0] +
         3 * t.words[1] + static_cast<uint64_t>(t.real);
}

template <typename T, int kCount>
struct alignas(sizeof(T) * kCount) Vector {
  T at[kCount];
};

// Aligned, so that the device moves each member with one vector access.
struct Vectors {
  Vector<double, 2> doubles;
  Vector<float, 4> floats;
  Vector<int32_t, 2> words;
  Vector<int16_t, 4> shorts;
  Vector<int8_t, 4> bytes;
  Vector<uint8_t, 2> pair;
};

template <typename T, int kCount>
PORTABLE void fold(Vector<T, kCount>& into, const Vector<T, kCount>& from) {
  const Vector<T, kCount> in = from;
  Vector<T, kCount> out;
  for (int i = 0; i < kCount; ++i) out.at[i] = static_cast<T>(in.at[(i + 1) % kCount] / 2 + i);
  into = out;
}

PORTABLE void fold(Vectors& into, const Vectors& from) {
  fold(into.doubles, from.doubles);
  fold(into.floats, from.floats);
  fold(into.words, from.words);
  fold(into.shorts, from.shorts);
  fold(into.bytes, from.bytes);
  fold(into.pair, from.pair);
}

// Through an array that must lie in local memory, and then `middle`.
PORTABLE void fold_thrice(Vectors& value, Vectors& middle, unsigned which) {
  Vectors local[3] = {};
  fold(local[which % 3], value);
  fold(middle, local[which % 2]);
  fold(value, middle);
}

constexpr int kFunctions = 16;

// For a positive x.
template <typename T>
PORTABLE T elementary(int which, T x) {
  switch (which) {
    case 0:
      return std::exp(-x);
    case 1:
      return std::log(x);
    case 2:
      return std::tanh(x);
    case 3:
      return std::pow(x, T{2.5});
    case 4:
      return std::sin(x);
    case 5:
      return std::cos(x * 1048576);  // Large enough for the slow reduction.
    case 6:
      return std::sqrt(x);
    case 7:
      return 3 / x;
    case 8:
      return std::erf(x);
    case 9:
      return std::atan2(x, T{-2});
    case 10:
      return std::fmod(x, T{0.375});
    case 11:
      return std::round(x) + std::floor(-x);
    case 12:
      return std::log1p(x);
    case 13:
      return std::cbrt(x);
    case 14:
      return std::tan(x);
    default:
      return std::hypot(x, T{3});
  }
}

}  // namespace portable
