// Small implementations of what cuBLAS and cuDNN document, to hold contracts against. They share no
// code with the contracts. Each kernel takes one of these structs, and has a thread for each
// element of its first member.
#pragma once

#include <cstdint>

#ifndef __CUDACC__
#define REFERENCE_BOTH
#else
#define REFERENCE_BOTH __host__ __device__
#endif

namespace reference {

enum class Type : int { kFloat, kDouble, kHalf, kInt };

REFERENCE_BOTH inline int64_t bytes_of(Type type) {
  return type == Type::kDouble ? 8 : type == Type::kHalf ? 2 : 4;
}

// A dimension of 1 is broadcast. Without a start, every element is `constant`.
struct View {
  void* start = nullptr;
  Type type = Type::kFloat;
  int64_t size[4] = {1, 1, 1, 1};
  int64_t stride[4] = {};
  double constant = 0;
  void* const* starts = nullptr;  // In place of `start`, by the second index.

  [[nodiscard]] REFERENCE_BOTH int64_t count() const {
    return size[0] * size[1] * size[2] * size[3];
  }
  [[nodiscard]] REFERENCE_BOTH bool exists() const { return start != nullptr || starts != nullptr; }
};

enum class Activation : int { kNone, kRelu, kGelu, kReluGradient, kGeluGradient };

// The last two dimensions are rows and columns.
struct Product {
  View d, a, b, c;
  View alpha{.constant = 1}, beta, bias;
  View a_scale{.constant = 1}, b_scale{.constant = 1}, d_scale{.constant = 1};
  Activation activation = Activation::kNone;
  View auxiliary;  // GELU's input, or with strides in bits, ReLU's mask.
  View rows;       // Of each matrix, if not all.
  float* amax = nullptr;
  float* sums = nullptr;  // Of add_products, which finish_product leaves zero.
  int64_t first = 0, end = 0;
};

enum class Pass : int { kForward, kData, kFilter };

struct Convolution {
  View out, x, w, y;
  Pass pass;
  int64_t padding, step;
  double alpha, beta;
};

enum class Function : int { kCopy, kAdd, kReluGradient, kRandom };

struct Pointwise {
  View out, a, b;
  Function function;
};

// out = beta * out + the sum of `in` along the dimensions that `out` lacks.
struct Reduction {
  View out, in;
  double beta = 0;
};

// Statistics are over the dimensions that `groups` lacks.
struct Norm {
  View groups, x, z, y, scale, bias;
  View mean, inverse;  // Read unless it trains.
  View old_mean, old_variance, new_mean, new_variance;
  View epsilon, factor;
  View reserve;
  bool trains = true, centres = true;
  double beta = 0;
};

struct NormGradient {
  View out;  // dx, or the gradient of the scale or the bias.
  enum Of : int { kX, kScale, kBias } of;
  View groups, x, dy, scale, mean, inverse, reserve;
  double beta = 0;
};

// An address that one kernel leaves in the workspace for the next.
struct Plan {
  View one;
  float** slot;
};

// Batch, head, position, feature.
struct Attention {
  View out;
  enum Of : int { kOutput, kStatistics, kQ, kK, kV } of;
  View q, k, v, o, d_o, statistics, scale{.constant = 1}, q_lengths, k_lengths;
};

}  // namespace reference
