// Builds a cuDNN graph and runs it, in the steps that NVIDIA's front end takes.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "tests/contracts/rig.h"

namespace reprise::contract_tests {

class Graph {
 public:
  // A descriptor that is not finalised yet.
  struct Draft {
    Rig& rig;
    void* handle;

    Draft& set(int name, int type, int64_t count, const void* values) {
      rig.call("cudnnBackendSetAttribute", handle, name, type, count, values);
      return *this;
    }
    template <typename T>
    Draft& set(int name, int type, T value) {
      return set(name, type, 1, static_cast<const void*>(&value));
    }
    Draft& number(int name, int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
    // Does nothing for a null one.
    Draft& child(int name, void* descriptor) {
      return descriptor == nullptr ? *this : set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, descriptor);
    }
  };

  Graph(Rig& rig, Dice& dice);

  Draft draft(int kind);
  void* finish(const Draft& draft);
  void add(const Draft& operation) { operations_.push_back(finish(operation)); }

  void* tensor(Layout::Sizes sizes, int type = CUDNN_DATA_FLOAT);
  // Another tensor in the memory of the last.
  void* in_place();
  void* virtual_tensor(Layout::Sizes sizes);
  void* by_value(float value);
  // One for each of the batch, from 1 to `most`.
  void* lengths(int64_t batch, int64_t most);
  void add_sum(void* a, void* b, void* sum);
  // Destroys all but the plan and its variant pack first.
  void run();

  // Sees each descriptor before it is finalised.
  std::function<void(int kind, Draft&)> tamper;

 private:
  Layout layout_of(Layout::Sizes sizes);
  void* describe(const Layout& layout, int type, void* start, int flag = 0);
  void* configure(void* graph);

  Rig& rig_;
  Dice& dice_;
  std::vector<std::pair<void*, int>> made_;  // With their kinds.
  std::vector<void*> operations_;
  std::vector<int64_t> ids_;
  std::vector<void*> starts_;
  std::deque<float> values_;
  std::optional<Layout> last_;
  int64_t next_id_ = 1;
};

}  // namespace reprise::contract_tests
