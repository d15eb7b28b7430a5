// The contract of cudnnBackendExecute.
//
// cuDNN does not give a plan's operations back. So descriptors are followed as the application sets
// them: tensors into operations, those into a graph, and that through an engine or the heuristics
// into a plan. A descriptor that came any other way is not understood.

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "interceptor/contracts/call.h"
#include "interceptor/contracts/constants.h"
#include "interceptor/contracts/cudnn_graph.h"

namespace reprise::interceptor::contracts {
namespace {

using Shared = std::shared_ptr<const Descriptor>;

struct Plan {
  std::map<int64_t, GraphTensor> tensors;
  int64_t workspace_bytes = 0;
  bool deterministic = false;
};

// The lock is never held while the library runs, which may come back here.
struct Descriptors {
  struct Entry {
    Descriptor descriptor;
    bool deterministic = false;        // Of a plan's engine.
    std::shared_ptr<const Plan> plan;  // Once it is finalised, if it is understood.
  };

  static Descriptors& all() {
    static Descriptors& descriptors = *new Descriptors;
    return descriptors;
  }
  // These two are for the holder of the lock.
  Entry* find(const void* handle) {
    const auto found = entries.find(handle);
    return found == entries.end() ? nullptr : &found->second;
  }
  Shared copy_of(const void* handle) {
    const Entry* entry = find(handle);
    return std::make_shared<Descriptor>(entry != nullptr ? entry->descriptor
                                                         : Descriptor{.is_understood = false});
  }

  std::mutex mutex;
  std::unordered_map<const void*, Entry> entries;
};

template <typename T>
void append_as(const void* elements, int64_t count, std::vector<int64_t>& numbers) {
  for (int64_t i = 0; i < count; ++i) {
    T element;
    std::memcpy(&element, static_cast<const std::byte*>(elements) + i * sizeof(T), sizeof(T));
    numbers.push_back(element);
  }
}

// The values of other types are of no use to a contract, and are left out.
std::vector<int64_t> numbers_of(int type, int64_t count, const void* elements) {
  std::vector<int64_t> numbers;
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
      append_as<uint8_t>(elements, count, numbers);
      break;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
      append_as<int64_t>(elements, count, numbers);
      break;
    case CUDNN_TYPE_DATA_TYPE:
    case CUDNN_TYPE_FLOAT:
    case CUDNN_TYPE_INT32:
    case CUDNN_TYPE_NORM_MODE:
    case CUDNN_TYPE_NORM_FWD_PHASE:
    case CUDNN_TYPE_TENSOR_REORDERING_MODE:
      append_as<int32_t>(elements, count, numbers);
      break;
    default:
      break;
  }
  return numbers;
}

Descriptor holding(int kind, int name, Shared child) {
  return {.kind = kind,
          .is_understood = child != nullptr,
          .attributes = {{name, {CUDNN_TYPE_BACKEND_DESCRIPTOR, {}, {std::move(child)}}}}};
}

// Null unless the descriptor is understood and has one.
Shared child_of(const Shared& parent, int name) {
  return parent != nullptr && parent->is_understood ? parent->child(name) : nullptr;
}

bool has_deterministic_engine(const Call& call, void* configuration) {
  void* engine = nullptr;
  if (!call.ask("cudnnBackendCreateDescriptor", CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine))
    return false;
  const auto get = [&](void* from, int name, int type, int64_t most, int64_t& count, void* to) {
    return call.ask("cudnnBackendGetAttribute", from, name, type, most, &count, to);
  };
  std::array<int, 64> notes{};
  int64_t count = 0;
  const bool is_known =
      get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, count,
          static_cast<void*>(&engine)) &&
      get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, 0, count, nullptr) &&
      count >= 0 && count <= std::ssize(notes) &&
      (count == 0 || get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, count,
                         count, notes.data()));
  (void)call.ask("cudnnBackendDestroyDescriptor", engine);
  return is_known && std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) == 0;
}

void create(const Call&, int kind, void** handle) {
  Descriptors& all = Descriptors::all();
  const std::lock_guard lock(all.mutex);
  all.entries[*handle] = {{.kind = kind}};
}

void forget(const Call&, void* handle) {
  Descriptors& all = Descriptors::all();
  const std::lock_guard lock(all.mutex);
  all.entries.erase(handle);
}

void set_attribute(const Call& call, void* handle, int name, int type, int64_t count,
                   const void* elements) {
  const bool holds_descriptors = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  if (elements == nullptr || count < 0) count = 0;
  const std::span children(static_cast<void* const*>(elements), holds_descriptors ? count : 0);
  const bool configures = name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG && children.size() == 1;
  const bool deterministic = configures && has_deterministic_engine(call, children[0]);
  Descriptor::Attribute attribute{type, numbers_of(type, count, elements)};

  Descriptors& all = Descriptors::all();
  const std::lock_guard lock(all.mutex);
  Descriptors::Entry* entry = all.find(handle);
  if (entry == nullptr) return;
  for (const void* child : children) attribute.descriptors.push_back(all.copy_of(child));
  // Whether a second list of operations replaces the first is not documented.
  if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS && entry->descriptor.attributes.contains(name))
    entry->descriptor.is_understood = false;
  entry->descriptor.attributes[name] = std::move(attribute);
  if (configures) entry->deterministic = deterministic;
  entry->plan = nullptr;
}

// The library fills descriptors that the application has made.
void get_attribute(const Call&, void* handle, int name, int type, int64_t most,
                   const int64_t* count, void* elements) {
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR || elements == nullptr) return;
  Descriptors& all = Descriptors::all();
  const std::lock_guard lock(all.mutex);
  const Shared source = all.copy_of(handle);
  Descriptor filled{.is_understood = false};
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    const Descriptor engine =
        holding(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_OPERATION_GRAPH,
                child_of(source, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
    filled = holding(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE,
                     std::make_shared<Descriptor>(engine));
  } else if (const Shared child = child_of(source, name)) {
    filled = *child;
  }
  const int64_t given = std::max<int64_t>(count != nullptr ? std::min(most, *count) : most, 0);
  for (const void* target : std::span(static_cast<void* const*>(elements), given)) {
    if (Descriptors::Entry* entry = all.find(target)) *entry = {filled};
  }
}

void finalize(const Call& call, void* handle) {
  Descriptors& all = Descriptors::all();
  std::unique_lock lock(all.mutex);
  const Descriptors::Entry* entry = all.find(handle);
  if (entry == nullptr || entry->descriptor.kind != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ||
      !entry->descriptor.has_only(
          {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
           CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP})) {
    return;
  }
  const Shared configuration = entry->descriptor.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  Plan plan{.deterministic = entry->deterministic};
  lock.unlock();

  const Shared graph = child_of(child_of(configuration, CUDNN_ATTR_ENGINECFG_ENGINE),
                                CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  auto tensors = graph != nullptr ? tensors_of(*graph) : std::nullopt;
  int64_t count = 0;
  if (!tensors ||
      !call.ask("cudnnBackendGetAttribute", handle, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                CUDNN_TYPE_INT64, int64_t{1}, &count, &plan.workspace_bytes)) {
    return;
  }
  plan.tensors = std::move(*tensors);
  lock.lock();
  if (Descriptors::Entry* same = all.find(handle))
    same->plan = std::make_shared<Plan>(std::move(plan));
}

Contract bind(const Plan& plan, const Descriptor& pack) {
  const std::span<const int64_t> ids = pack.numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const std::span<const int64_t> pointers = pack.numbers(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  // The front end may give an empty list of tensors whose shapes are overridden.
  if (ids.size() != pointers.size() ||
      !pack.numbers(CUDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS).empty() ||
      !pack.has_only(
          {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
           CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS,
           CUDNN_ATTR_VARIANT_PACK_OVERRIDE_SHAPES, CUDNN_ATTR_VARIANT_PACK_OVERRIDE_STRIDES})) {
    return Contract::none();
  }
  Contract contract;
  contract.deterministic = plan.deterministic;
  for (const int64_t id : ids) contract.require(plan.tensors.contains(id));
  for (const auto& [id, tensor] : plan.tensors) {
    if (tensor.place == GraphTensor::Place::kHost) continue;
    const bool is_virtual = tensor.place == GraphTensor::Place::kNowhere;
    if (std::ranges::count(ids, id) != (is_virtual ? 0 : 1)) return Contract::none();
    if (is_virtual) continue;
    const auto* start =
        reinterpret_cast<const void*>(pointers[std::ranges::find(ids, id) - ids.begin()]);
    if (tensor.is_reordered) {
      contract.add_open_ended(tensor.name, tensor.use, start);
    } else {
      contract.add(tensor.name, tensor.use, start, tensor.element_bytes, tensor.axes);
    }
  }
  const int64_t workspace = pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE).value_or(0);
  if (plan.workspace_bytes != 0) {
    contract.add("the workspace", Use::kScratch, reinterpret_cast<const void*>(workspace),
                 plan.workspace_bytes);
  }
  return contract;
}

Contract execute(const Call&, void* /*handle*/, void* plan_handle, void* pack_handle) {
  Descriptors& all = Descriptors::all();
  const std::lock_guard lock(all.mutex);
  const Descriptors::Entry* plan = all.find(plan_handle);
  const Descriptors::Entry* pack = all.find(pack_handle);
  return plan != nullptr && plan->plan != nullptr && pack != nullptr
             ? bind(*plan->plan, pack->descriptor)
             : Contract::none();
}

}  // namespace

REPRISE_ON(cudnnBackendCreateDescriptor, noted<create>)
REPRISE_ON(cudnnBackendInitialize, noted_before<forget>)
REPRISE_ON(cudnnBackendDestroyDescriptor, noted_before<forget>)
REPRISE_ON(cudnnBackendSetAttribute, noted<set_attribute>)
REPRISE_ON(cudnnBackendGetAttribute, noted<get_attribute>)
REPRISE_ON(cudnnBackendFinalize, noted<finalize>)
REPRISE_ON(cudnnBackendExecute, under_contract<execute>)

}  // namespace reprise::interceptor::contracts
