// cuDNN's fixed functions.
#include <vector>

#include "tests/contracts/rig.h"

namespace reprise::contract_tests {
namespace {

struct Tensor {
  void* shape = nullptr;
  void* start = nullptr;
};

class Setting {
 public:
  Setting(Rig& rig, Dice& dice)
      : type(dice.pick({CUDNN_DATA_HALF, CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE})),
        rig_(rig),
        dice_(dice) {
    rig.is_idempotent = rig.is_deterministic = true;
    if (!rig.has_device()) return;
    rig.call("cudnnCreate", &handle);
    rig.call("cudnnSetStream", handle, rig.stream);
  }

  Tensor tensor(const Layout& layout, int own_type) {
    Tensor made{.start = rig_.buffer(layout.elements * bytes_of(own_type))};
    rig_.call("cudnnCreateTensorDescriptor", &made.shape);
    rig_.call("cudnnSetTensorNdDescriptor", made.shape, own_type, 4, narrow(layout.sizes).data(),
              narrow(layout.strides).data());
    return made;
  }
  Tensor tensor(Layout::Sizes sizes) { return tensor(Layout(dice_, sizes), type); }
  Tensor filter(Layout::Sizes sizes) {
    Tensor made{.start = rig_.buffer(Layout(dice_, sizes, false).elements * bytes_of(type))};
    rig_.call("cudnnCreateFilterDescriptor", &made.shape);
    rig_.call("cudnnSetFilterNdDescriptor", made.shape, type,
              dice_.pick({CUDNN_TENSOR_NCHW, CUDNN_TENSOR_NHWC}), 4, narrow(sizes).data());
    return made;
  }
  [[nodiscard]] const void* half() const { return factor(1); }
  const void* beta() {
    const bool blends = dice_.percent(30);
    rig_.is_idempotent &= !blends;
    return factor(blends);
  }

  int type;
  void* handle = nullptr;

 private:
  static int64_t bytes_of(int of) {
    return of == CUDNN_DATA_HALF ? 2 : of == CUDNN_DATA_FLOAT ? 4 : 8;
  }
  static std::vector<int> narrow(const Layout::Sizes& sizes) {
    return {sizes.begin(), sizes.end()};
  }
  [[nodiscard]] const void* factor(size_t halves) const {
    static constexpr float kFloats[] = {0, 0.5F};
    static constexpr double kDoubles[] = {0, 0.5};
    return type == CUDNN_DATA_DOUBLE ? static_cast<const void*>(&kDoubles[halves])
                                     : &kFloats[halves];
  }

  Rig& rig_;
  Dice& dice_;
};

}  // namespace

void convolution(Rig& rig, Dice& dice) {
  Setting in(rig, dice);
  const ConvolutionShape shape(dice);
  const Tensor x = in.tensor(shape.x), w = in.filter(shape.w), y = in.tensor(shape.y);
  const int padding = shape.padding, step = shape.step;
  void* window = nullptr;
  rig.call("cudnnCreateConvolutionDescriptor", &window);
  rig.call("cudnnSetConvolution2dDescriptor", window, padding, padding, step, step, 1, 1,
           CUDNN_CROSS_CORRELATION, in.type);
  const int algorithm = static_cast<int>(dice.below(4));
  const size_t workspace_bytes = dice.pick({0, 1024});
  void* workspace = workspace_bytes == 0 ? nullptr : rig.workspace(workspace_bytes);
  const void* beta = in.beta();
  const auto call = [&](const char* symbol, Tensor first, Tensor second, Tensor out) {
    rig.call(symbol, in.handle, in.half(), first.shape, first.start, second.shape, second.start,
             window, algorithm, workspace, workspace_bytes, beta, out.shape, out.start);
  };
  switch (dice.below(4)) {
    case 0:
      return call("cudnnConvolutionForward", x, w, y);
    case 1:
      rig.is_deterministic = algorithm != 0;
      return call("cudnnConvolutionBackwardData", w, y, x);
    case 2:
      rig.is_deterministic = algorithm != 0 && algorithm != 3;
      return call("cudnnConvolutionBackwardFilter", x, y, w);
    default:
      const Tensor bias = in.tensor(Layout(dice, {1, shape.y[1], 1, 1}, false), in.type);
      rig.call("cudnnConvolutionBackwardBias", in.handle, in.half(), y.shape, y.start, beta,
               bias.shape, bias.start);
  }
}

void batch_norm(Rig& rig, Dice& dice) {
  Setting in(rig, dice);
  const Layout::Sizes sizes{dice.between(2, 3), dice.between(1, 4), dice.between(1, 3), 2};
  const int mode = dice.pick({CUDNN_BATCHNORM_PER_ACTIVATION, CUDNN_BATCHNORM_SPATIAL});
  const bool is_spatial = mode == CUDNN_BATCHNORM_SPATIAL;
  const Layout each(dice, {1, sizes[1], is_spatial ? 1 : sizes[2], is_spatial ? 1 : 2}, false);
  const auto parameter = [&] {
    return in.tensor(each, in.type == CUDNN_DATA_HALF ? CUDNN_DATA_FLOAT : in.type);
  };
  const Tensor x = in.tensor(sizes), y = in.tensor(sizes), z = in.tensor(sizes);
  const Tensor scale = parameter(), bias = parameter(), mean = parameter(), spread = parameter();
  const void* beta = in.beta();
  const uint64_t pass = dice.below(3);
  if (pass == 0) {
    return rig.call("cudnnBatchNormalizationForwardInference", in.handle, mode, in.half(), beta,
                    x.shape, x.start, y.shape, y.start, scale.shape, scale.start, bias.start,
                    mean.start, spread.start, 1e-3);
  }
  const bool is_ex = dice.percent(60);
  const int fusion = static_cast<int>(dice.below(3));
  const size_t reserve_bytes = is_ex && fusion != CUDNN_BATCHNORM_OPS_BN ? 4 * each.elements : 0;
  void* reserve = reserve_bytes == 0 ? nullptr : rig.buffer(reserve_bytes);
  void* workspace = rig.workspace(64);
  rig.is_idempotent &= reserve == nullptr;
  if (pass == 1) {
    const bool runs = dice.percent(50);
    const Tensor running_mean = runs ? parameter() : Tensor{};
    const Tensor running_variance = runs ? parameter() : Tensor{};
    rig.is_idempotent &= !runs;
    if (!is_ex) {
      return rig.call("cudnnBatchNormalizationForwardTraining", in.handle, mode, in.half(), beta,
                      x.shape, x.start, y.shape, y.start, scale.shape, scale.start, bias.start, 0.1,
                      running_mean.start, running_variance.start, 1e-3, mean.start, spread.start);
    }
    return rig.call("cudnnBatchNormalizationForwardTrainingEx", in.handle, mode, fusion, in.half(),
                    beta, x.shape, x.start, z.shape, z.start, y.shape, y.start, scale.shape,
                    scale.start, bias.start, 0.1, running_mean.start, running_variance.start, 1e-3,
                    mean.start, spread.start, nullptr, workspace, size_t{64}, reserve,
                    reserve_bytes);
  }
  const Tensor dy = in.tensor(sizes), dx = in.tensor(sizes);
  const Tensor dscale = parameter(), dbias = parameter();
  const void* parameter_beta = in.beta();
  if (!is_ex) {
    return rig.call("cudnnBatchNormalizationBackward", in.handle, mode, in.half(), beta, in.half(),
                    parameter_beta, x.shape, x.start, dy.shape, dy.start, dx.shape, dx.start,
                    scale.shape, scale.start, dscale.start, dbias.start, 1e-3, mean.start,
                    spread.start);
  }
  rig.call("cudnnBatchNormalizationBackwardEx", in.handle, mode, fusion, in.half(), beta, in.half(),
           parameter_beta, x.shape, x.start, y.shape, y.start, dy.shape, dy.start, z.shape, z.start,
           dx.shape, dx.start, scale.shape, scale.start, bias.start, dscale.start, dbias.start,
           1e-3, mean.start, spread.start, nullptr, workspace, size_t{64}, reserve, reserve_bytes);
}

}  // namespace reprise::contract_tests
