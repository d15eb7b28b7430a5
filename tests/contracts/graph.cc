#include "tests/contracts/graph.h"

#include <algorithm>
#include <utility>

namespace reprise::contract_tests {

Graph::Graph(Rig& rig, Dice& dice) : rig_(rig), dice_(dice) { rig.is_idempotent = true; }

Graph::Draft Graph::draft(int kind) {
  void* handle = nullptr;
  rig_.call("cudnnBackendCreateDescriptor", kind, &handle);
  made_.emplace_back(handle, kind);
  return {rig_, handle};
}

void* Graph::finish(const Draft& draft) {
  if (Draft seen = draft; tamper)
    tamper(std::ranges::find(made_, draft.handle, &std::pair<void*, int>::first)->second, seen);
  rig_.call("cudnnBackendFinalize", draft.handle);
  return draft.handle;
}

void* Graph::describe(const Layout& layout, int type, void* start, int flag) {
  Draft tensor = draft(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, layout.sizes.data())
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, layout.strides.data())
      .number(CUDNN_ATTR_TENSOR_UNIQUE_ID, next_id_)
      .number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 16);
  if (flag != 0) tensor.set(flag, CUDNN_TYPE_BOOLEAN, true);
  if (start != nullptr) {
    ids_.push_back(next_id_);
    starts_.push_back(start);
  }
  ++next_id_;
  return finish(tensor);
}

// cuDNN asks that some operands be laid out alike.
Layout Graph::layout_of(Layout::Sizes sizes) {
  Dice alike(0);
  return rig_.has_device() ? Layout(dice_, sizes) : Layout(alike, sizes, false);
}

void* Graph::tensor(Layout::Sizes sizes, int type) {
  last_ = layout_of(sizes);
  return describe(*last_, type, rig_.buffer(last_->elements * (type == CUDNN_DATA_HALF ? 2 : 4)));
}

void* Graph::in_place() { return describe(*last_, CUDNN_DATA_FLOAT, starts_.back()); }

void* Graph::virtual_tensor(Layout::Sizes sizes) {
  return describe(layout_of(sizes), CUDNN_DATA_FLOAT, nullptr, CUDNN_ATTR_TENSOR_IS_VIRTUAL);
}

void* Graph::by_value(float value) {
  return describe(Layout(dice_, {1, 1, 1, 1}, false), CUDNN_DATA_FLOAT,
                  &values_.emplace_back(value), CUDNN_ATTR_TENSOR_IS_BY_VALUE);
}

void* Graph::lengths(int64_t batch, int64_t most) {
  std::vector<int> all(batch);
  for (int& length : all) length = static_cast<int>(dice_.between(1, most));
  rig_.is_idempotent = false;
  return describe(Layout(dice_, {batch, 1, 1, 1}, false), CUDNN_DATA_INT32,
                  rig_.buffer_of(all.data(), batch * sizeof(int)));
}

void Graph::add_sum(void* a, void* b, void* sum) {
  void* adding =
      finish(draft(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                 .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_ADD)
                 .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
  add(draft(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, adding)
          .child(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, a)
          .child(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b)
          .child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, sum));
}

// By its index, or from the heuristics, whose engine may be put into another configuration.
void* Graph::configure(void* graph) {
  const int64_t index = dice_.percent(20) ? 1 : 0;
  rig_.is_deterministic = index == 0;
  Draft engine = draft(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  if (dice_.percent(30)) {
    finish(engine.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph)
               .number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index));
  } else {
    void* heuristics = finish(draft(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                  .child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph));
    std::array<void*, 3> results{};
    for (void*& result : results) result = draft(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle;
    int64_t count = 0;
    rig_.call("cudnnBackendGetAttribute", heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
              CUDNN_TYPE_BACKEND_DESCRIPTOR, int64_t{3}, &count, results.data());
    if (dice_.percent(70)) return results.at(index);
    rig_.call("cudnnBackendGetAttribute", results.at(index), CUDNN_ATTR_ENGINECFG_ENGINE,
              CUDNN_TYPE_BACKEND_DESCRIPTOR, int64_t{1}, &count, &engine.handle);
  }
  return finish(
      draft(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).child(CUDNN_ATTR_ENGINECFG_ENGINE, engine.handle));
}

void Graph::run() {
  if (!rig_.has_device()) return;
  void* configuration =
      configure(finish(draft(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                           .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                std::ssize(operations_), static_cast<void*>(operations_.data()))));
  void* plan = finish(draft(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                          .child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration));
  for (const auto& [handle, kind] : std::exchange(made_, {})) {
    if (handle != plan) rig_.call("cudnnBackendDestroyDescriptor", handle);
  }
  int64_t count = 0;
  int64_t workspace_bytes = 0;
  rig_.call("cudnnBackendGetAttribute", plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
            CUDNN_TYPE_INT64, int64_t{1}, &count, &workspace_bytes);
  void* workspace = workspace_bytes == 0 ? nullptr : rig_.workspace(workspace_bytes);
  void* pack = finish(
      draft(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, std::ssize(ids_), ids_.data())
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(starts_),
               static_cast<void*>(starts_.data()))
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace));
  void* handle = nullptr;
  rig_.call("cudnnCreate", &handle);
  rig_.call("cudnnSetStream", handle, rig_.stream);
  rig_.call("cudnnBackendExecute", handle, plan, pack);
  for (void* descriptor : {plan, pack}) rig_.call("cudnnBackendDestroyDescriptor", descriptor);
}

}  // namespace reprise::contract_tests
