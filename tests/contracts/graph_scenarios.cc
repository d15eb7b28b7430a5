// cuDNN's graph API.
#include "tests/contracts/graph.h"

namespace reprise::contract_tests {
namespace {

void* window_of(Graph& graph, const ConvolutionShape& shape) {
  Graph::Draft window = graph.draft(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .number(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2);
  const auto both = [&](int name, int64_t value) {
    window.set(name, CUDNN_TYPE_INT64, 2, std::array{value, value}.data());
  };
  both(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, shape.padding);
  both(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, shape.padding);
  both(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, shape.step);
  both(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1);
  return graph.finish(window);
}

}  // namespace

void convolution_graph(Rig& rig, Dice& dice) {
  Graph graph(rig, dice);
  const ConvolutionShape shape(dice);
  const int type = dice.pick({CUDNN_DATA_HALF, CUDNN_DATA_FLOAT});
  const uint64_t pass = dice.below(4);
  const bool adds_bias = pass == 3;
  const float beta = adds_bias ? 0 : dice.pick({0.0F, 0.0F, 0.5F});
  void* x = graph.tensor(shape.x, type);
  void* w = graph.tensor(shape.w, type);
  void* y = adds_bias ? graph.virtual_tensor(shape.y) : graph.tensor(shape.y, type);
  void* window = window_of(graph, shape);
  const auto add = [&](Graph::Draft operation, int alpha_name, int beta_name) {
    graph.add(
        operation.set(alpha_name, CUDNN_TYPE_FLOAT, 1.0F).set(beta_name, CUDNN_TYPE_FLOAT, beta));
  };
  if (pass == 1) {
    add(graph.draft(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, x)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, w)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, y)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window),
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA);
  } else if (pass == 2) {
    add(graph.draft(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, x)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, w)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, y)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, window),
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA);
  } else {
    add(graph.draft(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
            .child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window),
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
  }
  if (adds_bias) {
    void* bias = graph.tensor({1, shape.y[1], 1, 1}, type);
    graph.add_sum(y, bias, graph.tensor(shape.y, type));
  }
  rig.is_idempotent = beta == 0;
  graph.run();
}

void norm_graph(Rig& rig, Dice& dice) {
  Graph graph(rig, dice);
  const int mode = dice.pick({CUDNN_BATCH_NORM, CUDNN_LAYER_NORM, CUDNN_RMS_NORM});
  const bool is_batch = mode == CUDNN_BATCH_NORM;
  const bool centres = mode != CUDNN_RMS_NORM;
  const Layout::Sizes sizes{dice.between(2, 4), dice.between(2, 5), is_batch ? 2 : 1, 1};
  const Layout::Sizes channels{1, sizes[1], 1, 1};
  const Layout::Sizes groups = is_batch ? channels : Layout::Sizes{sizes[0], 1, 1, 1};
  void* x = graph.tensor(sizes);
  void* scale = graph.tensor(channels);
  void* mean = centres ? graph.tensor(groups) : nullptr;
  void* inverse = graph.tensor(groups);
  if (dice.percent(40)) {
    graph.add(graph.draft(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR)
                  .set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_TYPE_NORM_MODE, mode)
                  .child(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, x)
                  .child(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, scale)
                  .child(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, mean)
                  .child(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, inverse)
                  .child(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, graph.tensor(sizes))
                  .child(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, graph.tensor(sizes))
                  .child(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, graph.tensor(channels))
                  .child(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC,
                         centres ? graph.tensor(channels) : nullptr));
    return graph.run();
  }
  const bool trains = !is_batch || dice.percent(70);
  Graph::Draft norm = graph.draft(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR);
  norm.set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_TYPE_NORM_MODE, mode)
      .set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_TYPE_NORM_FWD_PHASE,
           trains ? CUDNN_NORM_FWD_TRAINING : CUDNN_NORM_FWD_INFERENCE)
      .child(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, x)
      .child(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, scale)
      .child(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, mean)
      .child(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, inverse)
      .child(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, centres ? graph.tensor(channels) : nullptr)
      .child(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, trains ? graph.by_value(1e-3F) : nullptr)
      .child(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, graph.tensor(sizes));
  if (is_batch && trains) {
    rig.is_idempotent = dice.percent(50);
    const auto updated = [&] {
      return rig.is_idempotent ? graph.tensor(channels) : graph.in_place();
    };
    norm.child(CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC, graph.by_value(0.1F))
        .child(CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC, graph.tensor(channels))
        .child(CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC, updated())
        .child(CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC, graph.tensor(channels))
        .child(CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC, updated());
  }
  graph.add(norm);
  graph.run();
}

void attention_graph(Rig& rig, Dice& dice) {
  Graph graph(rig, dice);
  const Layout::Sizes queries{dice.between(1, 2), dice.between(1, 2), dice.between(1, 4), 3};
  const Layout::Sizes keys{queries[0], queries[1], dice.between(1, 4), 3};
  const bool is_padded = dice.percent(30);
  void* q = graph.tensor(queries, CUDNN_DATA_HALF);
  void* k = graph.tensor(keys, CUDNN_DATA_HALF);
  void* v = graph.tensor(keys, CUDNN_DATA_HALF);
  void* o = graph.tensor(queries, CUDNN_DATA_HALF);
  void* statistics = graph.tensor({queries[0], queries[1], queries[2], 1});
  void* scale = dice.percent(50) ? graph.by_value(0.1F) : graph.tensor({1, 1, 1, 1});
  void* q_lengths = is_padded ? graph.lengths(queries[0], queries[2]) : nullptr;
  void* k_lengths = is_padded ? graph.lengths(keys[0], keys[2]) : nullptr;
  if (dice.percent(50)) {
    graph.add(graph.draft(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
                  .child(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, q)
                  .child(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, k)
                  .child(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, v)
                  .child(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, o)
                  .child(CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, statistics)
                  .child(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, scale)
                  .child(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, q_lengths)
                  .child(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC, k_lengths));
  } else {
    graph.add(
        graph.draft(CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR)
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_QDESC, q)
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_KDESC, k)
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_VDESC, v)
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_ODESC, o)
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_STATSDESC, statistics)
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_SCALEDESC, scale)
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_SEQ_LEN_QDESC, q_lengths)
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_SEQ_LEN_KVDESC, k_lengths)
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_DODDESC, graph.tensor(queries, CUDNN_DATA_HALF))
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_DQDESC, graph.tensor(queries, CUDNN_DATA_HALF))
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_DKDESC, graph.tensor(keys, CUDNN_DATA_HALF))
            .child(CUDNN_ATTR_OPERATION_SDPA_BWD_DVDESC, graph.tensor(keys, CUDNN_DATA_HALF)));
  }
  graph.run();
}

// The operations that the front end composes attention of.
void composed_graph(Rig& rig, Dice& dice) {
  Graph graph(rig, dice);
  const Layout::Sizes sizes{dice.between(1, 2), 2, dice.between(1, 4), dice.between(2, 4)};
  void* product =
      graph.finish(graph.draft(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                       .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
  const bool is_padded = dice.percent(20);
  const bool keeps_scores = is_padded || dice.percent(20);
  void* scores = keeps_scores ? graph.tensor(sizes) : graph.virtual_tensor(sizes);
  rig.is_idempotent = !keeps_scores;
  graph.add(graph.draft(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                .child(CUDNN_ATTR_OPERATION_MATMUL_DESC, product)
                .child(CUDNN_ATTR_OPERATION_MATMUL_ADESC, graph.tensor({sizes[0], 2, sizes[2], 3}))
                .child(CUDNN_ATTR_OPERATION_MATMUL_BDESC, graph.tensor({sizes[0], 2, 3, sizes[3]}))
                .child(CUDNN_ATTR_OPERATION_MATMUL_CDESC, scores)
                .child(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC,
                       is_padded ? graph.lengths(sizes[0], sizes[2]) : nullptr));

  void* noise = graph.virtual_tensor(sizes);
  void* random =
      graph.finish(graph.draft(CUDNN_BACKEND_RNG_DESCRIPTOR)
                       .set(CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_TYPE_RNG_DISTRIBUTION,
                            CUDNN_RNG_DISTRIBUTION_BERNOULLI)
                       .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, CUDNN_TYPE_DOUBLE, 0.5));
  graph.add(
      graph.draft(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR)
          .child(CUDNN_ATTR_OPERATION_RNG_DESC, random)
          .child(CUDNN_ATTR_OPERATION_RNG_SEED, graph.tensor({1, 1, 1, 1}, CUDNN_DATA_INT32))
          .child(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, graph.tensor({1, 1, 1, 1}, CUDNN_DATA_INT32))
          .child(CUDNN_ATTR_OPERATION_RNG_YDESC, noise));
  void* noisy = graph.virtual_tensor(sizes);
  graph.add_sum(scores, noise, noisy);
  void* reshaped = graph.virtual_tensor(sizes);
  graph.add(graph.draft(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                .child(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, noisy)
                .child(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, reshaped));

  void* gradient = graph.finish(
      graph.draft(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_RELU_BWD)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
  graph.add(graph.draft(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
                .child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, gradient)
                .child(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, graph.tensor(sizes))
                .child(CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, reshaped)
                .child(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, graph.tensor(sizes)));
  if (dice.percent(30)) {
    void* sum = graph.finish(
        graph.draft(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
            .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE,
                 CUDNN_REDUCE_TENSOR_ADD)
            .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
    graph.add(
        graph.draft(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
            .child(CUDNN_ATTR_OPERATION_REDUCTION_DESC, sum)
            .child(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, reshaped)
            .child(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, graph.tensor({sizes[0], 2, sizes[2], 1})));
    rig.is_idempotent = false;
  }
  graph.run();
}

}  // namespace reprise::contract_tests
