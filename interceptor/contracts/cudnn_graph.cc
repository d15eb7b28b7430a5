#include "interceptor/contracts/cudnn_graph.h"

#include <algorithm>

#include "interceptor/contracts/cudnn_types.h"

namespace reprise::interceptor::contracts {
namespace {

enum class Role {
  kSetting,  // Names no memory.
  kBeta,     // Unless it is 0, the operation blends its result into its output.
  kEmpty,    // Has no contract unless it is empty.
  kInput,
  kLimit,  // Lengths that leave the rest of every output unwritten.
  kOutput,
  kLooseOutput,    // Engines may add to it, or skip part of it.
  kForwardOutput,  // Perhaps an input, if the operation is a backward one.
  kStatistic,      // An output in training, and otherwise an input.
  kMean,           // The same, but RMS normalisation has no use for it.
};

struct Meaning {
  int attribute;
  Role role;
  std::string_view name = {};
};

constexpr int kOperations[] = {
    CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR,
};

constexpr Meaning kMeanings[] = {
    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, Role::kInput, "x"},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, Role::kInput, "w"},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, Role::kOutput, "y"},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, Role::kBeta},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, Role::kSetting},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, Role::kSetting},

    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, Role::kInput, "w"},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, Role::kInput, "dy"},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, Role::kOutput, "dx"},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, Role::kBeta},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, Role::kSetting},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, Role::kSetting},

    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, Role::kInput, "x"},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, Role::kInput, "dy"},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, Role::kOutput, "dw"},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, Role::kBeta},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, Role::kSetting},
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, Role::kSetting},

    {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, Role::kInput, "a pointwise input"},
    {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, Role::kInput, "a pointwise input"},
    {CUDNN_ATTR_OPERATION_POINTWISE_TDESC, Role::kInput, "a pointwise input"},
    {CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, Role::kInput, "a pointwise input"},
    {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, Role::kForwardOutput, "a pointwise output"},
    {CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, Role::kOutput, "a pointwise output"},
    {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, Role::kSetting},
    {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, Role::kSetting},
    {CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, Role::kSetting},

    {CUDNN_ATTR_OPERATION_MATMUL_ADESC, Role::kInput, "A"},
    {CUDNN_ATTR_OPERATION_MATMUL_BDESC, Role::kInput, "B"},
    {CUDNN_ATTR_OPERATION_MATMUL_CDESC, Role::kOutput, "C"},
    {CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, Role::kLimit, "a length"},
    {CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, Role::kLimit, "a length"},
    {CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, Role::kLimit, "a length"},
    {CUDNN_ATTR_OPERATION_MATMUL_DESC, Role::kSetting},

    {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, Role::kInput, "a reduction's input"},
    {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, Role::kLooseOutput, "a reduction's output"},
    {CUDNN_ATTR_OPERATION_REDUCTION_DESC, Role::kSetting},

    {CUDNN_ATTR_OPERATION_RESHAPE_XDESC, Role::kInput, "a reshaped tensor"},
    {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, Role::kLooseOutput, "a reshaped tensor"},

    {CUDNN_ATTR_OPERATION_RNG_SEED, Role::kInput, "the seed"},
    {CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, Role::kInput, "the seed's offset"},
    {CUDNN_ATTR_OPERATION_RNG_YDESC, Role::kLooseOutput, "the random numbers"},
    {CUDNN_ATTR_OPERATION_RNG_DESC, Role::kSetting},

    {CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, Role::kInput, "x"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, Role::kInput, "the scale"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, Role::kInput, "the bias"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, Role::kInput, "epsilon"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC, Role::kInput, "the momentum"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC, Role::kInput, "the running mean"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC, Role::kInput, "the running variance"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC, Role::kOutput, "the running mean"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC, Role::kOutput, "the running variance"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, Role::kMean, "the mean"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, Role::kStatistic, "the inverse variance"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, Role::kOutput, "y"},
    {CUDNN_ATTR_OPERATION_NORM_FWD_PEER_STAT_DESCS, Role::kEmpty},
    {CUDNN_ATTR_OPERATION_NORM_FWD_MODE, Role::kSetting},
    {CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, Role::kSetting},

    {CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, Role::kInput, "x"},
    {CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, Role::kInput, "the mean"},
    {CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, Role::kInput, "the inverse variance"},
    {CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, Role::kInput, "dy"},
    {CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, Role::kInput, "the scale"},
    {CUDNN_ATTR_OPERATION_NORM_BWD_EPSILON_DESC, Role::kInput, "epsilon"},
    {CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, Role::kOutput, "the scale's gradient"},
    {CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, Role::kOutput, "the bias's gradient"},
    {CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, Role::kOutput, "dx"},
    {CUDNN_ATTR_OPERATION_NORM_BWD_PEER_STAT_DESCS, Role::kEmpty},
    {CUDNN_ATTR_OPERATION_NORM_BWD_MODE, Role::kSetting},

    {CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, Role::kInput, "Q"},
    {CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, Role::kInput, "K"},
    {CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, Role::kInput, "V"},
    {CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, Role::kInput, "the scale"},
    {CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, Role::kLimit, "a length"},
    {CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC, Role::kLimit, "a length"},
    {CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, Role::kOutput, "O"},
    {CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, Role::kOutput, "the statistics"},

    {CUDNN_ATTR_OPERATION_SDPA_BWD_QDESC, Role::kInput, "Q"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_KDESC, Role::kInput, "K"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_VDESC, Role::kInput, "V"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_ODESC, Role::kInput, "O"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_DODDESC, Role::kInput, "dO"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_STATSDESC, Role::kInput, "the statistics"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_SCALEDESC, Role::kInput, "the scale"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_SEQ_LEN_QDESC, Role::kLimit, "a length"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_SEQ_LEN_KVDESC, Role::kLimit, "a length"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_DQDESC, Role::kOutput, "dQ"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_DKDESC, Role::kOutput, "dK"},
    {CUDNN_ATTR_OPERATION_SDPA_BWD_DVDESC, Role::kOutput, "dV"},
};

// What the operations do with one tensor.
struct Uses {
  GraphTensor tensor;
  bool read = false;
  bool steers = false;
  bool written = false;
};

class Survey {
 public:
  [[nodiscard]] bool add_operation(const Descriptor& operation);
  [[nodiscard]] std::map<int64_t, GraphTensor> tensors() const;

 private:
  [[nodiscard]] bool add_tensor(const Descriptor& tensor, std::string_view name, Use use);

  std::map<int64_t, Uses> uses_;
  bool is_limited_ = false;
};

const Meaning* meaning_of(int attribute) {
  const auto* found = std::ranges::find(kMeanings, attribute, &Meaning::attribute);
  return found == std::end(kMeanings) ? nullptr : found;
}

bool blends(const Descriptor& operation) {
  return std::ranges::any_of(kMeanings, [&](const Meaning& meaning) {
    return meaning.role == Role::kBeta && operation.attributes.contains(meaning.attribute) &&
           operation.number(meaning.attribute) != 0;
  });
}

Use use_of(Role role, const Descriptor& operation) {
  const bool trains =
      operation.number(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE) != CUDNN_NORM_FWD_INFERENCE;
  switch (role) {
    case Role::kLimit:
      return Use::kSteering;
    case Role::kOutput:
      return blends(operation) ? Use::kUpdated : Use::kWritten;
    case Role::kLooseOutput:
      return Use::kUpdated;
    case Role::kForwardOutput:
      return operation.attributes.contains(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC) ? Use::kUpdated
                                                                                  : Use::kWritten;
    case Role::kMean:
      if (trains && operation.number(CUDNN_ATTR_OPERATION_NORM_FWD_MODE) == CUDNN_RMS_NORM)
        return Use::kUpdated;
      [[fallthrough]];
    case Role::kStatistic:
      return trains ? Use::kWritten : Use::kRead;
    default:
      return Use::kRead;
  }
}

std::optional<GraphTensor> shape_of(const Descriptor& tensor) {
  if (tensor.kind != CUDNN_BACKEND_TENSOR_DESCRIPTOR ||
      !tensor.has_only({CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_ATTR_TENSOR_DATA_TYPE,
                        CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_ATTR_TENSOR_STRIDES,
                        CUDNN_ATTR_TENSOR_VECTOR_COUNT, CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION,
                        CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_ATTR_TENSOR_IS_VIRTUAL,
                        CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_ATTR_TENSOR_REORDERING_MODE})) {
    return std::nullopt;
  }
  const auto is_set = [&](int name) { return tensor.number(name).value_or(0) != 0; };
  if (is_set(CUDNN_ATTR_TENSOR_IS_VIRTUAL))
    return GraphTensor{.place = GraphTensor::Place::kNowhere};
  if (is_set(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) return GraphTensor{.place = GraphTensor::Place::kHost};
  GraphTensor shape{
      .element_bytes = cudnn_element_bytes(tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE).value_or(-1)),
      .is_reordered = is_set(CUDNN_ATTR_TENSOR_REORDERING_MODE)};
  const std::span<const int64_t> counts = tensor.numbers(CUDNN_ATTR_TENSOR_DIMENSIONS);
  const std::span<const int64_t> strides = tensor.numbers(CUDNN_ATTR_TENSOR_STRIDES);
  if (counts.empty() || counts.size() != strides.size() ||
      tensor.number(CUDNN_ATTR_TENSOR_VECTOR_COUNT).value_or(1) != 1) {
    return std::nullopt;
  }
  for (size_t i = 0; i < counts.size(); ++i) shape.axes.push_back({counts[i], strides[i]});
  return shape;
}

bool is_alike(const GraphTensor& a, const GraphTensor& b) {
  return a.place == b.place && a.element_bytes == b.element_bytes &&
         a.is_reordered == b.is_reordered &&
         std::ranges::equal(a.axes, b.axes, [](const Axis& one, const Axis& other) {
           return one.count == other.count && one.stride == other.stride;
         });
}

bool Survey::add_tensor(const Descriptor& tensor, std::string_view name, Use use) {
  const std::optional<GraphTensor> shape = shape_of(tensor);
  const std::optional<int64_t> id = tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID);
  if (!shape || !id) return false;
  Uses& uses = uses_.try_emplace(*id, Uses{*shape}).first->second;
  const bool writes = use == Use::kWritten || use == Use::kUpdated;
  if (writes || uses.tensor.name.empty()) uses.tensor.name = name;
  uses.read |= use != Use::kWritten;
  uses.steers |= use == Use::kSteering;
  uses.written |= writes;
  is_limited_ |= uses.steers;
  // Lengths that the graph computes cannot be trusted after a fault.
  return is_alike(uses.tensor, *shape) && !(uses.steers && uses.written) &&
         !(uses.written && shape->place == GraphTensor::Place::kHost);
}

bool Survey::add_operation(const Descriptor& operation) {
  if (!operation.is_understood || std::ranges::count(kOperations, operation.kind) == 0)
    return false;
  for (const auto& [name, attribute] : operation.attributes) {
    const Meaning* meaning = meaning_of(name);
    if (meaning == nullptr) return false;
    if (meaning->role == Role::kEmpty && !attribute.descriptors.empty()) return false;
    for (const auto& child : attribute.descriptors) {
      // A later library's settings could name memory, but only as a tensor or a pointer.
      const auto names_memory = [](const auto& setting) {
        return !setting.second.descriptors.empty() || setting.second.type == CUDNN_TYPE_VOID_PTR;
      };
      const bool is_known =
          meaning->role == Role::kSetting
              ? child->is_understood && std::ranges::none_of(child->attributes, names_memory)
              : add_tensor(*child, meaning->name, use_of(meaning->role, operation));
      if (!is_known) return false;
    }
  }
  return true;
}

// A tensor that one operation writes and another reads may be an accumulator, or never be stored.
std::map<int64_t, GraphTensor> Survey::tensors() const {
  std::map<int64_t, GraphTensor> tensors;
  for (const auto& [id, uses] : uses_) {
    GraphTensor& tensor = tensors[id] = uses.tensor;
    if (uses.written) {
      tensor.use = uses.read || is_limited_ ? Use::kUpdated : Use::kWritten;
    } else {
      tensor.use = uses.steers ? Use::kSteering : Use::kRead;
    }
  }
  return tensors;
}

}  // namespace

bool Descriptor::has_only(std::initializer_list<int> names) const {
  return is_understood && std::ranges::all_of(attributes, [&](const auto& attribute) {
           return std::ranges::find(names, attribute.first) != names.end();
         });
}

std::optional<std::map<int64_t, GraphTensor>> tensors_of(const Descriptor& graph) {
  const auto operations = graph.attributes.find(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  if (operations == graph.attributes.end() ||
      !graph.has_only({CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_ATTR_OPERATIONGRAPH_HANDLE,
                       CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED}) ||
      graph.number(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED).value_or(0) != 0) {
    return std::nullopt;
  }
  Survey survey;
  for (const auto& operation : operations->second.descriptors) {
    if (!survey.add_operation(*operation)) return std::nullopt;
  }
  return survey.tensors();
}

}  // namespace reprise::interceptor::contracts
