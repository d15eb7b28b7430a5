// Four dimensions only. A convolution first copies an input into the workspace, if there is room.

#include <algorithm>
#include <vector>

#include "tests/contracts/reference/dnn.h"

using namespace reference;

namespace {

struct Shape {
  int type = 0;
  int format = 0;
  View view;
};

struct Window {
  int padding, step;
};

View at(const Shape* shape, const void* start) {
  View view = shape != nullptr ? shape->view : View{};
  view.start = const_cast<void*>(start);
  return view;
}

double factor(const void* value, const Shape* shape) {
  return shape->type == CUDNN_DATA_DOUBLE ? *static_cast<const double*>(value)
                                          : *static_cast<const float*>(value);
}

int convolve(DnnHandle* handle, Convolution pass, void* workspace, size_t workspace_bytes) {
  View& input = pass.pass == Pass::kData ? pass.w : pass.x;
  if (static_cast<size_t>(input.count() * bytes_of(input.type)) <= workspace_bytes) {
    const View copy = packed_like(input, workspace);
    launch("map", Pointwise{copy, input, {}, Function::kCopy}, handle->stream);
    input = copy;
  }
  launch("convolve", pass, handle->stream);
  return kSuccess;
}

View reserve_for(const Shape* parameters, void* reserve) {
  View view = packed_like(parameters->view, reserve);
  view.type = Type::kFloat;
  return view;
}

}  // namespace

REFERENCE_EXPORT cudnnCreate(DnnHandle** handle) {
  *handle = new DnnHandle;
  return kSuccess;
}

REFERENCE_EXPORT cudnnSetStream(DnnHandle* handle, void* stream) {
  handle->stream = stream;
  return kSuccess;
}

#define REFERENCE_DESCRIPTOR(name, Held)                  \
  REFERENCE_EXPORT cudnnCreate##name(Held** descriptor) { \
    *descriptor = new Held;                               \
    return kSuccess;                                      \
  }                                                       \
  REFERENCE_EXPORT cudnnDestroy##name(Held* descriptor) { \
    delete descriptor;                                    \
    return kSuccess;                                      \
  }
REFERENCE_DESCRIPTOR(TensorDescriptor, Shape)
REFERENCE_DESCRIPTOR(FilterDescriptor, Shape)
REFERENCE_DESCRIPTOR(ConvolutionDescriptor, Window)

REFERENCE_EXPORT cudnnSetTensorNdDescriptor(Shape* shape, int type, int, const int* sizes,
                                            const int* strides) {
  *shape = {type, 0, {.type = dnn_type_of(type)}};
  std::copy_n(sizes, 4, shape->view.size);
  std::copy_n(strides, 4, shape->view.stride);
  return kSuccess;
}

REFERENCE_EXPORT cudnnGetTensorNdDescriptor(const Shape* shape, int, int* type, int* rank,
                                            int* sizes, int* strides) {
  *type = shape->type;
  *rank = 4;
  std::copy_n(shape->view.size, 4, sizes);
  std::copy_n(shape->view.stride, 4, strides);
  return kSuccess;
}

REFERENCE_EXPORT cudnnSetFilterNdDescriptor(Shape* shape, int type, int format, int,
                                            const int* sizes) {
  const int c = sizes[1], h = sizes[2], w = sizes[3];
  const int first[] = {c * h * w, h * w, w, 1};
  const int last[] = {c * h * w, 1, w * c, c};
  cudnnSetTensorNdDescriptor(shape, type, 4, sizes, format == CUDNN_TENSOR_NCHW ? first : last);
  shape->format = format;
  return kSuccess;
}

REFERENCE_EXPORT cudnnGetFilterNdDescriptor(const Shape* shape, int, int* type, int* format,
                                            int* rank, int* sizes) {
  int strides[4];
  *format = shape->format;
  return cudnnGetTensorNdDescriptor(shape, 4, type, rank, sizes, strides);
}

REFERENCE_EXPORT cudnnSetConvolution2dDescriptor(Window* window, int padding, int, int step) {
  *window = {padding, step};
  return kSuccess;
}

// Each takes two inputs and then an output.
#define REFERENCE_CONVOLUTION(symbol, pass, x, w, y)                                              \
  REFERENCE_EXPORT symbol(DnnHandle* handle, const void* alpha, const Shape* first_shape,         \
                          const void* first_start, const Shape* second_shape,                     \
                          const void* second_start, const Window* window, int, void* workspace,   \
                          size_t workspace_bytes, const void* beta, const Shape* out_shape,       \
                          void* out_start) {                                                      \
    const View first = at(first_shape, first_start);                                              \
    const View second = at(second_shape, second_start);                                           \
    const View out = at(out_shape, out_start);                                                    \
    return convolve(handle,                                                                       \
                    {out, x, w, y, pass, window->padding, window->step, factor(alpha, out_shape), \
                     factor(beta, out_shape)},                                                    \
                    workspace, workspace_bytes);                                                  \
  }
REFERENCE_CONVOLUTION(cudnnConvolutionForward, Pass::kForward, first, second, out)
REFERENCE_CONVOLUTION(cudnnConvolutionBackwardData, Pass::kData, out, first, second)
REFERENCE_CONVOLUTION(cudnnConvolutionBackwardFilter, Pass::kFilter, first, out, second)

// It uploads its zeros, as libraries upload tables. So its launch reads what no part of it wrote.
REFERENCE_EXPORT cudnnConvolutionBackwardBias(DnnHandle* handle, const void*, const Shape* dy_shape,
                                              const void* dy, const void* beta,
                                              const Shape* db_shape, void* db) {
  const double blend = factor(beta, db_shape);
  const View out = at(db_shape, db);
  const std::vector<char> zeros(out.count() * bytes_of(out.type));
  if (blend == 0) upload(db, zeros.data(), zeros.size(), handle->stream);
  launch("reduce", Reduction{out, at(dy_shape, dy), blend == 0 ? 1 : blend}, handle->stream);
  return kSuccess;
}

REFERENCE_EXPORT cudnnBatchNormalizationForwardInference(
    DnnHandle* handle, int, const void*, const void* beta, const Shape* x_shape, const void* x,
    const Shape* y_shape, void* y, const Shape* each, const void* scale, const void* bias,
    const void* mean, const void* variance, double epsilon) {
  launch("normalise",
         Norm{.groups = each->view,
              .x = at(x_shape, x),
              .y = at(y_shape, y),
              .scale = at(each, scale),
              .bias = at(each, bias),
              .mean = at(each, mean),
              .old_variance = at(each, variance),
              .epsilon = {.constant = epsilon},
              .trains = false,
              .beta = factor(beta, y_shape)},
         handle->stream);
  return kSuccess;
}

REFERENCE_EXPORT cudnnBatchNormalizationForwardTrainingEx(
    DnnHandle* handle, int, int fusion, const void*, const void* beta, const Shape* x_shape,
    const void* x, const Shape* z_shape, const void* z, const Shape* y_shape, void* y,
    const Shape* each, const void* scale, const void* bias, double momentum, void* running_mean,
    void* running_variance, double epsilon, void* mean, void* inverse, const void*, void* workspace,
    size_t workspace_bytes, void* reserve, size_t) {
  if (workspace_bytes != 0) zero(workspace, workspace_bytes, handle->stream);
  const bool adds = fusion == CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION;
  launch("normalise",
         Norm{each->view,
              at(x_shape, x),
              at(z_shape, adds ? z : nullptr),
              at(y_shape, y),
              at(each, scale),
              at(each, bias),
              at(each, mean),
              at(each, inverse),
              at(each, running_mean),
              at(each, running_variance),
              at(each, running_mean),
              at(each, running_variance),
              {.constant = epsilon},
              {.constant = momentum},
              reserve_for(each, reserve),
              true,
              true,
              factor(beta, y_shape)},
         handle->stream);
  return kSuccess;
}

REFERENCE_EXPORT cudnnBatchNormalizationForwardTraining(
    DnnHandle* handle, int mode, const void* alpha, const void* beta, const Shape* x_shape,
    const void* x, const Shape* y_shape, void* y, const Shape* each, const void* scale,
    const void* bias, double momentum, void* running_mean, void* running_variance, double epsilon,
    void* mean, void* inverse) {
  return cudnnBatchNormalizationForwardTrainingEx(
      handle, mode, CUDNN_BATCHNORM_OPS_BN, alpha, beta, x_shape, x, nullptr, nullptr, y_shape, y,
      each, scale, bias, momentum, running_mean, running_variance, epsilon, mean, inverse, nullptr,
      nullptr, 0, nullptr, 0);
}

REFERENCE_EXPORT cudnnBatchNormalizationBackwardEx(
    DnnHandle* handle, int, int fusion, const void*, const void* data_beta, const void*,
    const void* parameter_beta, const Shape* x_shape, const void* x, const Shape* y_shape,
    const void* y, const Shape* dy_shape, const void* dy, const Shape* dz_shape, void* dz,
    const Shape* dx_shape, void* dx, const Shape* each, const void* scale, const void*,
    void* dscale, void* dbias, double, const void* mean, const void* inverse, const void*,
    void* workspace, size_t workspace_bytes, void* reserve, size_t) {
  if (workspace_bytes != 0) zero(workspace, workspace_bytes, handle->stream);
  if (fusion == CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION) {
    launch("map",
           Pointwise{at(dz_shape, dz), at(y_shape, y), at(dy_shape, dy), Function::kReluGradient},
           handle->stream);
  }
  normalise_backward({.groups = each->view,
                      .x = at(x_shape, x),
                      .dy = at(dy_shape, dy),
                      .scale = at(each, scale),
                      .mean = at(each, mean),
                      .inverse = at(each, inverse),
                      .reserve = reserve_for(each, reserve)},
                     at(dx_shape, dx), at(each, dscale), at(each, dbias),
                     factor(data_beta, dx_shape), factor(parameter_beta, each), handle->stream);
  return kSuccess;
}

REFERENCE_EXPORT cudnnBatchNormalizationBackward(
    DnnHandle* handle, int mode, const void* data_alpha, const void* data_beta,
    const void* parameter_alpha, const void* parameter_beta, const Shape* x_shape, const void* x,
    const Shape* dy_shape, const void* dy, const Shape* dx_shape, void* dx, const Shape* each,
    const void* scale, void* dscale, void* dbias, double epsilon, const void* mean,
    const void* inverse) {
  return cudnnBatchNormalizationBackwardEx(
      handle, mode, CUDNN_BATCHNORM_OPS_BN, data_alpha, data_beta, parameter_alpha, parameter_beta,
      x_shape, x, nullptr, nullptr, dy_shape, dy, nullptr, nullptr, dx_shape, dx, each, scale,
      nullptr, dscale, dbias, epsilon, mean, inverse, nullptr, nullptr, 0, nullptr, 0);
}
