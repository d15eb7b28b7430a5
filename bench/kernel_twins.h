// The example's kernels as plain loops: a thread's body, inside a loop for each axis of the grid.
#pragma once

#include <cmath>
#include <cstdint>

// Kept out of line, so that no size is known when a loop is compiled, as in a kernel.
#define REPRISE_TWIN [[gnu::noinline]] inline void

namespace twin {

inline uint32_t scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

REPRISE_TWIN fill_uniform(float* out, int n, uint32_t seed, float scale) {
  for (int i = 0; i < n; ++i) {
    out[i] = (static_cast<float>(scramble(seed + scramble(i)) >> 8) * 0x1p-23F - 1.0F) * scale;
  }
}

REPRISE_TWIN forward(const float* x, const float* w, const float* bias, float* y, int batch,
                     int inputs, int outputs, bool relu) {
  for (int b = 0; b < batch; ++b) {
    for (int o = 0; o < outputs; ++o) {
      float sum = bias[o];
      for (int i = 0; i < inputs; ++i) sum += x[b * inputs + i] * w[i * outputs + o];
      y[b * outputs + o] = relu ? std::fmax(sum, 0.0F) : sum;
    }
  }
}

REPRISE_TWIN subtract(const float* prediction, const float* target, float* error, int n) {
  for (int i = 0; i < n; ++i) error[i] = prediction[i] - target[i];
}

REPRISE_TWIN backward(const float* dy, const float* w, const float* x, float* dx, int batch,
                      int inputs, int outputs) {
  for (int b = 0; b < batch; ++b) {
    for (int i = 0; i < inputs; ++i) {
      float sum = 0;
      for (int o = 0; o < outputs; ++o) sum += dy[b * outputs + o] * w[i * outputs + o];
      dx[b * inputs + i] = x[b * inputs + i] > 0 ? sum : 0;
    }
  }
}

REPRISE_TWIN add_weight_gradient(const float* x, const float* dy, float* gradient, int batch,
                                 int inputs, int outputs) {
  for (int i = 0; i < inputs; ++i) {
    for (int o = 0; o < outputs; ++o) {
      float sum = 0;
      for (int b = 0; b < batch; ++b) sum += x[b * inputs + i] * dy[b * outputs + o];
      gradient[i * outputs + o] += sum;
    }
  }
}

REPRISE_TWIN add_bias_gradient(const float* dy, float* gradient, int batch, int outputs) {
  for (int o = 0; o < outputs; ++o) {
    float sum = 0;
    for (int b = 0; b < batch; ++b) sum += dy[b * outputs + o];
    gradient[o] += sum;
  }
}

REPRISE_TWIN adam(float* weights, float* mean, float* variance, const float* gradient, int n,
                  float gradient_scale, float step_size) {
  for (int i = 0; i < n; ++i) {
    const float g = gradient[i] * gradient_scale;
    const float m = 0.9F * mean[i] + (1 - 0.9F) * g;
    const float v = 0.999F * variance[i] + (1 - 0.999F) * g * g;
    mean[i] = m;
    variance[i] = v;
    weights[i] -= step_size * m / (std::sqrt(v) + 1e-8F);
  }
}

}  // namespace twin
