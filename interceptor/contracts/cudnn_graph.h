// The descriptors of cuDNN's graph API as the application has set them, and the tensors that a
// graph of them uses.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "interceptor/contracts/contract.h"

namespace reprise::interceptor::contracts {

// A value: it keeps copies of the descriptors that it was given, which may since be destroyed.
struct Descriptor {
  struct Attribute {
    int type = 0;
    std::vector<int64_t> numbers;  // Integers, enumerators, pointers, or the bits of floats.
    std::vector<std::shared_ptr<const Descriptor>> descriptors;
  };

  int kind = -1;
  bool is_understood = true;  // False if it holds something that we have not seen or cannot read.
  std::map<int, Attribute> attributes;

  // Each of these is empty unless the attribute holds just one.
  [[nodiscard]] std::optional<int64_t> number(int name) const {
    const std::span<const int64_t> all = numbers(name);
    return all.size() == 1 ? std::optional(all[0]) : std::nullopt;
  }
  [[nodiscard]] std::shared_ptr<const Descriptor> child(int name) const {
    const auto found = attributes.find(name);
    const bool has_one = found != attributes.end() && found->second.descriptors.size() == 1;
    return has_one ? found->second.descriptors[0] : nullptr;
  }
  [[nodiscard]] std::span<const int64_t> numbers(int name) const {
    const auto found = attributes.find(name);
    return found == attributes.end() ? std::span<const int64_t>() : found->second.numbers;
  }
  // Whether it is understood, and has no attribute but these.
  [[nodiscard]] bool has_only(std::initializer_list<int> names) const;
};

struct GraphTensor {
  enum class Place { kDevice, kHost, kNowhere };  // The last is a virtual tensor's.

  std::string_view name;
  Use use = Use::kRead;
  Place place = Place::kDevice;
  uint64_t element_bytes = 0;
  std::vector<Axis> axes;
  bool is_reordered = false;  // Into a layout whose size is not documented.
};

// By their unique ids. Empty if an operation, a tensor or an attribute is not understood.
[[nodiscard]] std::optional<std::map<int64_t, GraphTensor>> tensors_of(const Descriptor& graph);

}  // namespace reprise::interceptor::contracts
