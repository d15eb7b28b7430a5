// Seeded calls of cuBLAS, cuBLASLt and cuDNN, and what they are made on: the oracle, a job, or
// NVIDIA's own descriptors. Every buffer has just the size that the documentation asks for.
#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "tests/contracts/constants.h"
#include "tests/soundness/dice.h"

namespace reprise::contract_tests {

using soundness::Dice;

class Rig {
 public:
  virtual ~Rig() = default;

  // Device memory of positive numbers, whatever their floating type.
  virtual void* buffer(size_t size_bytes) = 0;
  // The same, but its contents are no result.
  virtual void* workspace(size_t size_bytes) { return buffer(size_bytes); }
  virtual void* buffer_of(const void* contents, size_t size_bytes) = 0;
  virtual void* function(const std::string& symbol) = 0;
  // False where no handle can be made, and so no plan.
  [[nodiscard]] virtual bool has_device() const { return true; }

  template <typename... Arguments>
  void call(const std::string& symbol, Arguments... arguments) {
    const int status = reinterpret_cast<int (*)(Arguments...)>(function(symbol))(arguments...);
    if (status == 0) return;
    std::fprintf(stderr, "%s failed with %d\n", symbol.c_str(), status);
    std::abort();
  }

  // Of the next call that computes.
  bool is_idempotent = true;
  bool is_deterministic = true;
  void* stream = nullptr;
};

// Each makes one call that computes.
using Scenario = void(Rig&, Dice&);
Scenario gemm, lt_matmul, convolution, batch_norm;
Scenario convolution_graph, norm_graph, attention_graph, composed_graph;

inline constexpr std::array kScenarios{
    gemm,       lt_matmul,       convolution,   batch_norm, convolution_graph,
    norm_graph, attention_graph, composed_graph};

// Four dimensions, in a seeded order and with seeded gaps.
struct Layout {
  using Sizes = std::array<int64_t, 4>;

  Layout(Dice& dice, Sizes counts, bool has_gaps = true) : sizes(counts) {
    using Order = std::array<int, 4>;
    int64_t stride = 1;
    for (const int i : dice.pick({Order{3, 2, 1, 0}, Order{1, 3, 2, 0}, Order{3, 1, 2, 0}})) {
      strides[i] = stride;
      elements += (sizes[i] - 1) * stride;
      stride = stride * sizes[i] + (has_gaps && dice.percent(20) ? dice.between(1, 3) : 0);
    }
  }

  Sizes sizes;
  Sizes strides{};
  int64_t elements = 1;  // From the first to the last.
};

struct ConvolutionShape {
  explicit ConvolutionShape(Dice& dice)
      : padding(dice.between(0, 1)),
        step(dice.between(1, 2)),
        x{dice.between(1, 2), dice.between(1, 3), dice.between(3, 5), dice.between(3, 4)},
        w{dice.between(1, 3), x[1], dice.between(1, 3), dice.between(1, 3)},
        y{x[0], w[0], (x[2] + 2 * padding - w[2]) / step + 1,
          (x[3] + 2 * padding - w[3]) / step + 1} {}

  int64_t padding, step;
  Layout::Sizes x, w, y;
};

}  // namespace reprise::contract_tests
