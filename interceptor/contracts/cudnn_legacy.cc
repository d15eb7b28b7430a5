// Contracts of cuDNN's fixed functions for convolution and batch normalisation. Their descriptors
// are read back at each call.

#include "interceptor/contracts/call.h"
#include "interceptor/contracts/cudnn_types.h"

namespace reprise::interceptor::contracts {
namespace {

constexpr int kMostDimensions = 8;
using Dimensions = std::array<int, kMostDimensions>;

struct Shape {
  uint64_t element_bytes = 0;  // 0 if it is not understood.
  std::vector<Axis> axes;

  // Scaling factors are on the host: doubles for a tensor of doubles, and otherwise floats.
  [[nodiscard]] Use blended(const void* beta) const {
    if (element_bytes == 0) return Use::kUpdated;
    return blended_by(beta, element_bytes == sizeof(double) ? sizeof(double) : sizeof(float));
  }
};

Shape tensor(const Call& call, const void* descriptor) {
  int type = 0;
  int rank = 0;
  Dimensions counts{};
  Dimensions strides{};
  if (descriptor == nullptr ||
      !call.ask("cudnnGetTensorNdDescriptor", descriptor, kMostDimensions, &type, &rank,
                counts.data(), strides.data()) ||
      rank < 1 || rank > kMostDimensions) {
    return {};
  }
  // The strides of 8-bit tensors do not show whether their channels are packed into vectors.
  Shape shape{cudnn_element_bytes(type) == 1 ? 0 : cudnn_element_bytes(type)};
  for (int i = 0; i < rank; ++i) shape.axes.push_back({counts[i], strides[i]});
  return shape;
}

// A filter is packed, in whichever order.
Shape filter(const Call& call, const void* descriptor) {
  int type = 0;
  int format = 0;
  int rank = 0;
  Dimensions counts{};
  if (descriptor == nullptr ||
      !call.ask("cudnnGetFilterNdDescriptor", descriptor, kMostDimensions, &type, &format, &rank,
                counts.data()) ||
      rank < 1 || rank > kMostDimensions ||
      (format != CUDNN_TENSOR_NCHW && format != CUDNN_TENSOR_NHWC)) {
    return {};
  }
  int64_t elements = 1;
  for (int i = 0; i < rank; ++i) {
    if (counts[i] < 1 || __builtin_mul_overflow(elements, counts[i], &elements)) return {};
  }
  return {cudnn_element_bytes(type), {{elements, 1}}};
}

struct Operands : Contract {
  void take(std::string_view name, Use use, const void* start, const Shape& shape) {
    add(name, use, start, shape.element_bytes, shape.axes);
  }
  void take_if_given(std::string_view name, Use use, const void* start, const Shape& shape) {
    if (start != nullptr) take(name, use, start, shape);
  }
  void blend(std::string_view name, const void* beta, const void* start, const Shape& shape) {
    take(name, shape.blended(beta), start, shape);
  }
  void work_in(const void* workspace, size_t size_bytes) {
    add_if_given("the workspace", Use::kScratch, workspace, size_bytes);
  }
};

Contract convolve(const Call& call, void* /*handle*/, const void* /*alpha*/, const void* x_shape,
                  const void* x, const void* w_shape, const void* w, const void* /*convolution*/,
                  int /*algorithm*/, void* workspace, size_t workspace_bytes, const void* beta,
                  const void* y_shape, void* y) {
  Operands all;
  all.take("x", Use::kRead, x, tensor(call, x_shape));
  all.take("w", Use::kRead, w, filter(call, w_shape));
  all.blend("y", beta, y, tensor(call, y_shape));
  all.work_in(workspace, workspace_bytes);
  return all;
}

Contract backward_data(const Call& call, void* /*handle*/, const void* /*alpha*/,
                       const void* w_shape, const void* w, const void* dy_shape, const void* dy,
                       const void* /*convolution*/, int algorithm, void* workspace,
                       size_t workspace_bytes, const void* beta, const void* dx_shape, void* dx) {
  Operands all;
  all.deterministic = algorithm > CUDNN_CONVOLUTION_BWD_DATA_ALGO_0 &&
                      algorithm < CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT;
  all.take("w", Use::kRead, w, filter(call, w_shape));
  all.take("dy", Use::kRead, dy, tensor(call, dy_shape));
  all.blend("dx", beta, dx, tensor(call, dx_shape));
  all.work_in(workspace, workspace_bytes);
  return all;
}

Contract backward_filter(const Call& call, void* /*handle*/, const void* /*alpha*/,
                         const void* x_shape, const void* x, const void* dy_shape, const void* dy,
                         const void* /*convolution*/, int algorithm, void* workspace,
                         size_t workspace_bytes, const void* beta, const void* dw_shape, void* dw) {
  Operands all;
  all.deterministic = algorithm > CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 &&
                      algorithm != CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3 &&
                      algorithm < CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT;
  all.take("x", Use::kRead, x, tensor(call, x_shape));
  all.take("dy", Use::kRead, dy, tensor(call, dy_shape));
  all.blend("dw", beta, dw, filter(call, dw_shape));
  all.work_in(workspace, workspace_bytes);
  return all;
}

Contract backward_bias(const Call& call, void* /*handle*/, const void* /*alpha*/,
                       const void* dy_shape, const void* dy, const void* beta, const void* db_shape,
                       void* db) {
  Operands all;
  all.take("dy", Use::kRead, dy, tensor(call, dy_shape));
  all.blend("db", beta, db, tensor(call, db_shape));
  return all;
}

bool is_known_fusion(int fusion) {
  return fusion >= CUDNN_BATCHNORM_OPS_BN && fusion <= CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION;
}

Contract norm_inference(const Call& call, void* /*handle*/, int /*mode*/, const void* /*alpha*/,
                        const void* beta, const void* x_shape, const void* x, const void* y_shape,
                        void* y, const void* parameter_shape, const void* scale, const void* bias,
                        const void* mean, const void* variance) {
  Operands all;
  const Shape parameters = tensor(call, parameter_shape);
  all.take("x", Use::kRead, x, tensor(call, x_shape));
  all.blend("y", beta, y, tensor(call, y_shape));
  for (const void* input : {scale, bias, mean, variance})
    all.take("a parameter", Use::kRead, input, parameters);
  return all;
}

Contract norm_training_ex(const Call& call, void* /*handle*/, int /*mode*/, int fusion,
                          const void* /*alpha*/, const void* beta, const void* x_shape,
                          const void* x, const void* z_shape, const void* z, const void* y_shape,
                          void* y, const void* parameter_shape, const void* scale, const void* bias,
                          double /*factor*/, void* running_mean, void* running_variance,
                          double /*epsilon*/, void* saved_mean, void* saved_inverse,
                          const void* /*activation*/, void* workspace, size_t workspace_bytes,
                          void* reserve, size_t reserve_bytes) {
  Operands all;
  const Shape parameters = tensor(call, parameter_shape);
  all.require(is_known_fusion(fusion) && (saved_mean == nullptr) == (saved_inverse == nullptr));
  all.take("x", Use::kRead, x, tensor(call, x_shape));
  if (fusion == CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION)
    all.take("z", Use::kRead, z, tensor(call, z_shape));
  all.blend("y", beta, y, tensor(call, y_shape));
  all.take("the scale", Use::kRead, scale, parameters);
  all.take("the bias", Use::kRead, bias, parameters);
  all.take_if_given("the running mean", Use::kUpdated, running_mean, parameters);
  all.take_if_given("the running variance", Use::kUpdated, running_variance, parameters);
  all.take_if_given("the saved mean", Use::kWritten, saved_mean, parameters);
  all.take_if_given("the saved variance", Use::kWritten, saved_inverse, parameters);
  all.work_in(workspace, workspace_bytes);
  // It carries something to the backward pass, in bytes that are not documented.
  all.add_if_given("the reserve space", Use::kUpdated, reserve, reserve_bytes);
  return all;
}

Contract norm_training(const Call& call, void* handle, int mode, const void* alpha,
                       const void* beta, const void* x_shape, const void* x, const void* y_shape,
                       void* y, const void* parameter_shape, const void* scale, const void* bias,
                       double factor, void* running_mean, void* running_variance, double epsilon,
                       void* saved_mean, void* saved_inverse) {
  return norm_training_ex(call, handle, mode, CUDNN_BATCHNORM_OPS_BN, alpha, beta, x_shape, x,
                          nullptr, nullptr, y_shape, y, parameter_shape, scale, bias, factor,
                          running_mean, running_variance, epsilon, saved_mean, saved_inverse,
                          nullptr, nullptr, 0, nullptr, 0);
}

Contract norm_backward_ex(const Call& call, void* /*handle*/, int /*mode*/, int fusion,
                          const void* /*data_alpha*/, const void* data_beta,
                          const void* /*parameter_alpha*/, const void* parameter_beta,
                          const void* x_shape, const void* x, const void* y_shape, const void* y,
                          const void* dy_shape, const void* dy, const void* dz_shape, void* dz,
                          const void* dx_shape, void* dx, const void* parameter_shape,
                          const void* scale, const void* bias, void* dscale, void* dbias,
                          double /*epsilon*/, const void* saved_mean, const void* saved_inverse,
                          const void* /*activation*/, void* workspace, size_t workspace_bytes,
                          void* reserve, size_t reserve_bytes) {
  Operands all;
  const Shape parameters = tensor(call, parameter_shape);
  all.require(is_known_fusion(fusion));
  all.take("x", Use::kRead, x, tensor(call, x_shape));
  all.take("dy", Use::kRead, dy, tensor(call, dy_shape));
  if (fusion != CUDNN_BATCHNORM_OPS_BN) {
    all.take_if_given("y", Use::kRead, y, tensor(call, y_shape));
    all.take_if_given("the bias", Use::kRead, bias, parameters);
  }
  if (fusion == CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION)
    all.blend("dz", data_beta, dz, tensor(call, dz_shape));
  all.blend("dx", data_beta, dx, tensor(call, dx_shape));
  all.take("the scale", Use::kRead, scale, parameters);
  all.blend("the scale's gradient", parameter_beta, dscale, parameters);
  all.blend("the bias's gradient", parameter_beta, dbias, parameters);
  all.take_if_given("the saved mean", Use::kRead, saved_mean, parameters);
  all.take_if_given("the saved variance", Use::kRead, saved_inverse, parameters);
  all.work_in(workspace, workspace_bytes);
  all.add_if_given("the reserve space", Use::kUpdated, reserve, reserve_bytes);
  return all;
}

Contract norm_backward(const Call& call, void* handle, int mode, const void* data_alpha,
                       const void* data_beta, const void* parameter_alpha,
                       const void* parameter_beta, const void* x_shape, const void* x,
                       const void* dy_shape, const void* dy, const void* dx_shape, void* dx,
                       const void* parameter_shape, const void* scale, void* dscale, void* dbias,
                       double epsilon, const void* saved_mean, const void* saved_inverse) {
  return norm_backward_ex(call, handle, mode, CUDNN_BATCHNORM_OPS_BN, data_alpha, data_beta,
                          parameter_alpha, parameter_beta, x_shape, x, nullptr, nullptr, dy_shape,
                          dy, nullptr, nullptr, dx_shape, dx, parameter_shape, scale, nullptr,
                          dscale, dbias, epsilon, saved_mean, saved_inverse, nullptr, nullptr, 0,
                          nullptr, 0);
}

}  // namespace

REPRISE_ON(cudnnConvolutionForward, under_contract<convolve>)
REPRISE_ON(cudnnConvolutionBackwardData, under_contract<backward_data>)
REPRISE_ON(cudnnConvolutionBackwardFilter, under_contract<backward_filter>)
REPRISE_ON(cudnnConvolutionBackwardBias, under_contract<backward_bias>)
REPRISE_ON(cudnnBatchNormalizationForwardInference, under_contract<norm_inference>)
REPRISE_ON(cudnnBatchNormalizationForwardTraining, under_contract<norm_training>)
REPRISE_ON(cudnnBatchNormalizationForwardTrainingEx, under_contract<norm_training_ex>)
REPRISE_ON(cudnnBatchNormalizationBackward, under_contract<norm_backward>)
REPRISE_ON(cudnnBatchNormalizationBackwardEx, under_contract<norm_backward_ex>)

}  // namespace reprise::interceptor::contracts
