#include "coordinator/policy/training/learner.h"

#include <Eigen/Core>
#include <algorithm>

namespace reprise::policy {
namespace {

constexpr Eigen::Index kBatch = 256;
constexpr float kMostError = 4;  // A larger one pulls no harder.
// Pulls the corrections towards none where little speaks for them.
constexpr float kWeightDecay = 0.03F;

using Matrix = Eigen::MatrixXf;  // A column for each example.

// What the outputs should be, and how much each matters.
struct Example {
  Features features;
  ByAction<float> targets{};
  ByAction<float> weights{};
};

Example example_of(const Experience& experience, const Network& network) {
  const ByAction<float>& regrets = experience.view.regrets;
  const ByAction<float> believed = network.values(experience.view);
  ByAction<float> values = believed;
  for (size_t action = 0; action < kActions; ++action) {
    const auto& outcome = experience.outcomes[action];
    if (!outcome) continue;
    values[action] = outcome->waste;
    if (outcome->discount != 0)
      values[action] += outcome->discount * std::ranges::min(network.values(outcome->next));
  }
  Example example{experience.view.features};
  example.targets[kGoOn] = values[kGoOn] - regrets[kGoOn];
  example.weights[kGoOn] = experience.outcomes[kGoOn] ? 1 : 0;
  for (const Level level : kLevels) {
    if (!experience.outcomes[level]) continue;
    example.targets[level] = values[level] - regrets[level] - example.targets[kGoOn];
    // An action that is far from the best, by both accounts, need not be known well.
    const float gap = 4 * std::min(regrets[level] - std::ranges::min(regrets),
                                   believed[level] - std::ranges::min(believed));
    example.weights[level] = 1 / (1 + gap * gap);
  }
  return example;
}

template <size_t Inputs, size_t Outputs>
class LayerFit {
 public:
  using Layer = Network::Layer<Inputs, Outputs>;

  static Matrix forward(const Layer& layer, const Matrix& inputs) {
    return (Matrix::Map(layer.weights.data(), Outputs, Inputs) * inputs).colwise() +
           Eigen::VectorXf::Map(layer.biases.data(), Outputs);
  }

  // Takes a step, and gives the gradient at the inputs, which came out of a rectifier.
  Matrix backward(Layer& layer, const Matrix& inputs, const Matrix& gradient, float rate) {
    auto weights = Matrix::Map(layer.weights.data(), Outputs, Inputs);
    Matrix passed = (inputs.array() > 0).select(weights.transpose() * gradient, 0);
    Matrix own(Outputs, Inputs + 1);
    own << gradient * inputs.transpose(), gradient.rowwise().sum();
    ++steps_;
    mean_ = 0.9F * mean_ + 0.1F * own.array();
    square_ = 0.999F * square_ + 0.001F * own.array().square();
    const float unbiased = std::sqrt(1 - std::pow(0.999, steps_)) / (1 - std::pow(0.9, steps_));
    const Matrix step = rate * unbiased * mean_ / (square_.sqrt() + 1e-6F);
    weights = weights * (1 - rate * kWeightDecay) - step.leftCols(Inputs);
    Eigen::VectorXf::Map(layer.biases.data(), Outputs) -= step.col(Inputs);
    return passed;
  }

 private:
  Eigen::ArrayXXf mean_ = Eigen::ArrayXXf::Zero(Outputs, Inputs + 1);
  Eigen::ArrayXXf square_ = mean_;
  double steps_ = 0;
};

template <size_t Inputs, size_t Outputs>
void randomise(Network::Layer<Inputs, Outputs>& layer, Dice& dice) {
  for (float& weight : layer.weights) weight = dice.normal() * std::sqrt(2.0 / Inputs);
}

// Units that have died would leave denormal moments, which are a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }
  ~FlushDenormals() { _MM_SET_FLUSH_ZERO_MODE(mode_); }

 private:
  unsigned mode_ = _MM_GET_FLUSH_ZERO_MODE();
};

}  // namespace

struct Learner::Moments {
  LayerFit<kFeatureCount, Network::kWidth> first;
  LayerFit<Network::kWidth, Network::kWidth> second;
  LayerFit<Network::kWidth, kActions> last;
};

Learner::Learner(Dice& dice) : moments_(std::make_unique<Moments>()) {
  randomise(network_.first, dice);
  randomise(network_.second, dice);
}

Learner::~Learner() = default;

double Learner::sweep(std::span<const Experience> buffer, float learning_rate, Dice& dice) {
  const FlushDenormals flush;
  std::vector<Example> examples;
  examples.reserve(buffer.size());
  for (const Experience& experience : buffer) {
    examples.push_back(example_of(experience, network_));
    std::swap(examples.back(), examples[dice.below(examples.size())]);
  }
  auto& [first, second, last] = *moments_;
  Matrix inputs(kFeatureCount, kBatch);
  Matrix targets(kActions, kBatch);
  Matrix weights(kActions, kBatch);
  double squares = 0;
  double all_weights = 0;
  for (size_t begin = 0; begin < examples.size(); begin += kBatch) {
    for (Eigen::Index column = 0; column < kBatch; ++column) {
      const Example& example = examples[(begin + column) % examples.size()];
      std::ranges::copy(example.features, inputs.col(column).data());
      std::ranges::copy(example.targets, targets.col(column).data());
      std::ranges::copy(example.weights, weights.col(column).data());
    }
    const Matrix inner = first.forward(network_.first, inputs).cwiseMax(0);
    const Matrix outer = second.forward(network_.second, inner).cwiseMax(0);
    const Matrix errors =
        (last.forward(network_.last, outer) - targets).cwiseMax(-kMostError).cwiseMin(kMostError);
    const Matrix gradient = errors.cwiseProduct(weights);
    squares += gradient.cwiseProduct(errors).topRows(kGoOn).sum();
    all_weights += weights.topRows(kGoOn).sum();
    const Matrix at_outer = last.backward(network_.last, outer, gradient, learning_rate);
    const Matrix at_inner = second.backward(network_.second, inner, at_outer, learning_rate);
    first.backward(network_.first, inputs, at_inner, learning_rate);
  }
  return std::sqrt(squares / all_weights);
}

}  // namespace reprise::policy
