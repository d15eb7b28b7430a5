// Runs a graph's operations in the order given, with its virtual tensors in the workspace. Tensors
// have four dimensions. The engine with index 1 says that it is not deterministic.

#include <map>
#include <vector>

#include "tests/contracts/reference/dnn.h"

using namespace reference;

namespace {

struct Node {
  int kind = 0;
  std::map<int, std::vector<int64_t>> numbers;
  std::map<int, double> reals;
  std::map<int, std::vector<Node>> children;

  [[nodiscard]] int64_t number(int name) const {
    return numbers.contains(name) ? numbers.at(name).at(0) : 0;
  }
  [[nodiscard]] const Node& child(int name) const { return children.at(name).at(0); }
};

class Run {
 public:
  // Without a pack it only measures the workspace.
  Run(const Node& plan, const Node* pack, void* stream) : pack_(pack), stream_(stream) {
    const Node& graph = plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                            .child(CUDNN_ATTR_ENGINECFG_ENGINE)
                            .child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
    for (const Node& operation : graph.children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
      operation_ = &operation;
      for (const auto& [name, children] : operation.children) place_if_virtual(children.at(0));
      if (pack != nullptr) run();
    }
  }

  int64_t workspace_bytes = 0;

 private:
  static View shape_of(const Node& tensor) {
    View view{.type = dnn_type_of(tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE))};
    for (int i = 0; i < 4; ++i) {
      view.size[i] = tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS).at(i);
      view.stride[i] = tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES).at(i);
    }
    return view;
  }

  void place_if_virtual(const Node& tensor) {
    if (tensor.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0 &&
        offsets_.emplace(tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID), workspace_bytes).second) {
      workspace_bytes += shape_of(tensor).count() * 8;
    }
  }

  View operator[](int name) const {
    if (!operation_->children.contains(name)) return {};
    const Node& tensor = operation_->child(name);
    const int64_t id = tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    View view = shape_of(tensor);
    if (offsets_.contains(id)) {
      const int64_t workspace = pack_->number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
      return packed_like(view, reinterpret_cast<void*>(workspace + offsets_.at(id)));
    }
    const auto& ids = pack_->numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] != id) continue;
      view.start =
          reinterpret_cast<void*>(pack_->numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(i));
    }
    if (tensor.number(CUDNN_ATTR_TENSOR_IS_BY_VALUE) == 0) return view;
    return {.constant = *static_cast<float*>(view.start)};
  }

  void convolve(Pass pass, int x, int w, int y, int window_name, int alpha, int beta) const {
    const Run& of = *this;
    const Node& window = operation_->child(window_name);
    launch(
        "convolve",
        Convolution{of[pass == Pass::kForward ? y
                       : pass == Pass::kData  ? x
                                              : w],
                    of[x], of[w], of[y], pass, window.number(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                    window.number(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                    operation_->reals.at(alpha), operation_->reals.at(beta)},
        stream_);
  }
  void map(int out, int a, int b, Function function) const {
    launch("map", Pointwise{(*this)[out], (*this)[a], (*this)[b], function}, stream_);
  }
  void attend(Attention attention, std::initializer_list<std::pair<Attention::Of, int>> all) const {
    for (const auto& [of, name] : all) {
      attention.of = of;
      attention.out = (*this)[name];
      if (attention.out.exists()) launch("attend", attention, stream_);
    }
  }
  void run() const;
  void run_norm_or_attention() const;

  const Node* pack_;
  void* stream_;
  const Node* operation_ = nullptr;
  std::map<int64_t, int64_t> offsets_;
};

void Run::run() const {
  const Run& of = *this;
  switch (operation_->kind) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return convolve(Pass::kForward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return convolve(Pass::kData, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return convolve(Pass::kFilter, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA);
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      if (operation_->child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
              .number(CUDNN_ATTR_POINTWISE_MODE) == CUDNN_POINTWISE_RELU_BWD) {
        return map(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                   CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, Function::kReluGradient);
      }
      return map(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                 CUDNN_ATTR_OPERATION_POINTWISE_BDESC, Function::kAdd);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return map(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, CUDNN_ATTR_OPERATION_RESHAPE_XDESC, -1,
                 Function::kCopy);
    case CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR:
      return map(CUDNN_ATTR_OPERATION_RNG_YDESC, CUDNN_ATTR_OPERATION_RNG_SEED,
                 CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, Function::kRandom);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return multiply({.d = of[CUDNN_ATTR_OPERATION_MATMUL_CDESC],
                       .a = of[CUDNN_ATTR_OPERATION_MATMUL_ADESC],
                       .b = of[CUDNN_ATTR_OPERATION_MATMUL_BDESC],
                       .rows = of[CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC]},
                      nullptr, stream_);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      // It adds to what is there, as engines that use atomics do.
      return launch("reduce",
                    Reduction{of[CUDNN_ATTR_OPERATION_REDUCTION_YDESC],
                              of[CUDNN_ATTR_OPERATION_REDUCTION_XDESC], 1},
                    stream_);
    default:
      return run_norm_or_attention();
  }
}

void Run::run_norm_or_attention() const {
  const Run& of = *this;
  switch (operation_->kind) {
    case CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR:
      return launch(
          "normalise",
          Norm{of[CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_XDESC],
               {},
               of[CUDNN_ATTR_OPERATION_NORM_FWD_YDESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC],
               of[CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC],
               {},
               operation_->number(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE) == CUDNN_NORM_FWD_TRAINING,
               operation_->number(CUDNN_ATTR_OPERATION_NORM_FWD_MODE) != CUDNN_RMS_NORM},
          stream_);
    case CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR:
      return normalise_backward({.groups = of[CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC],
                                 .x = of[CUDNN_ATTR_OPERATION_NORM_BWD_XDESC],
                                 .dy = of[CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC],
                                 .scale = of[CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC],
                                 .mean = of[CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC],
                                 .inverse = of[CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC]},
                                of[CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC],
                                of[CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC],
                                of[CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC], 0, 0, stream_);
    case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:
      return attend({.q = of[CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC],
                     .k = of[CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC],
                     .v = of[CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC],
                     .scale = of[CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC],
                     .q_lengths = of[CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC],
                     .k_lengths = of[CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC]},
                    {{Attention::kOutput, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC},
                     {Attention::kStatistics, CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC}});
    case CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR:
      return attend({.q = of[CUDNN_ATTR_OPERATION_SDPA_BWD_QDESC],
                     .k = of[CUDNN_ATTR_OPERATION_SDPA_BWD_KDESC],
                     .v = of[CUDNN_ATTR_OPERATION_SDPA_BWD_VDESC],
                     .o = of[CUDNN_ATTR_OPERATION_SDPA_BWD_ODESC],
                     .d_o = of[CUDNN_ATTR_OPERATION_SDPA_BWD_DODDESC],
                     .statistics = of[CUDNN_ATTR_OPERATION_SDPA_BWD_STATSDESC],
                     .scale = of[CUDNN_ATTR_OPERATION_SDPA_BWD_SCALEDESC],
                     .q_lengths = of[CUDNN_ATTR_OPERATION_SDPA_BWD_SEQ_LEN_QDESC],
                     .k_lengths = of[CUDNN_ATTR_OPERATION_SDPA_BWD_SEQ_LEN_KVDESC]},
                    {{Attention::kQ, CUDNN_ATTR_OPERATION_SDPA_BWD_DQDESC},
                     {Attention::kK, CUDNN_ATTR_OPERATION_SDPA_BWD_DKDESC},
                     {Attention::kV, CUDNN_ATTR_OPERATION_SDPA_BWD_DVDESC}});
    default:
      return;
  }
}

}  // namespace

REFERENCE_EXPORT cudnnBackendCreateDescriptor(int kind, Node** node) {
  *node = new Node{kind};
  return kSuccess;
}

REFERENCE_EXPORT cudnnBackendDestroyDescriptor(Node* node) {
  delete node;
  return kSuccess;
}

REFERENCE_EXPORT cudnnBackendFinalize(Node*) { return kSuccess; }

REFERENCE_EXPORT cudnnBackendSetAttribute(Node* node, int name, int type, int64_t count,
                                          const void* elements) {
  for (int64_t i = 0; i < count; ++i) {
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      node->children[name].push_back(*static_cast<Node* const*>(elements)[i]);
    } else if (type == CUDNN_TYPE_FLOAT) {
      node->reals[name] = *static_cast<const float*>(elements);
    } else if (type == CUDNN_TYPE_DOUBLE) {
      node->reals[name] = *static_cast<const double*>(elements);
    } else if (type == CUDNN_TYPE_BOOLEAN) {
      node->numbers[name].push_back(static_cast<const bool*>(elements)[i]);
    } else if (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR) {
      node->numbers[name].push_back(static_cast<const int64_t*>(elements)[i]);
    } else {
      node->numbers[name].push_back(static_cast<const int*>(elements)[i]);
    }
  }
  return kSuccess;
}

REFERENCE_EXPORT cudnnBackendGetAttribute(Node* node, int name, int, int64_t most, int64_t* count,
                                          void* elements) {
  *count = 1;
  if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    const bool varies = node->number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == 1;
    if (most != 0) {
      *static_cast<int*>(elements) =
          varies ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    }
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t*>(elements) = Run(*node, nullptr, nullptr).workspace_bytes;
  } else if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = 2;
    for (int64_t i = 0; i < std::min<int64_t>(most, 2); ++i) {
      Node engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {i}}}};
      engine.children[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {
          node->child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)};
      static_cast<Node**>(elements)[i]->children[CUDNN_ATTR_ENGINECFG_ENGINE] = {engine};
    }
  } else if (node->children.contains(name)) {
    **static_cast<Node**>(elements) = node->child(name);
  } else {
    return kInvalid;
  }
  return kSuccess;
}

REFERENCE_EXPORT cudnnBackendExecute(DnnHandle* handle, const Node* plan, const Node* pack) {
  const Run run(*plan, pack, handle->stream);
  return kSuccess;
}
