#include "coordinator/policy/network.h"

#include <Eigen/Core>

namespace reprise::policy {
namespace {

template <size_t Size>
using Vector = Eigen::Matrix<float, Size, 1>;

template <size_t Inputs, size_t Outputs>
Vector<Outputs> apply(const Network::Layer<Inputs, Outputs>& layer, const float* inputs) {
  Vector<Outputs> sum = Vector<Outputs>::Map(layer.biases.data());
  for (size_t input = 0; input < Inputs; ++input)
    sum += inputs[input] * Vector<Outputs>::Map(&layer.weights[input * Outputs]);
  return sum;
}

}  // namespace

ByAction<float> Network::values(const View& view, float trust) const {
  const Vector<kWidth> inner = apply(first, view.features.data()).cwiseMax(0);
  const Vector<kWidth> outer = apply(second, inner.data()).cwiseMax(0);
  const Vector<kActions> outputs = trust * apply(last, outer.data());
  ByAction<float> values = view.regrets;
  for (float& value : values) value += outputs[kGoOn];
  for (const Level level : kLevels) values[level] += outputs[level];
  return values;
}

std::optional<size_t> Network::unfamiliar(const Features& features) const {
  for (size_t at = 0; at < kFeatureCount; ++at) {
    if (!(features[at] >= least[at] && features[at] <= most[at])) return at;
  }
  return std::nullopt;
}

}  // namespace reprise::policy
