// Operations in the order of their issue, with copies of their arguments. Once it has grown,
// appending allocates nothing.
#pragma once

#include <vector>

#include "interceptor/device/operation.h"

namespace reprise::interceptor {

class OperationLog {
 public:
  [[nodiscard]] size_t size() const { return entries_.size(); }
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  // Its arguments are valid until the log changes.
  [[nodiscard]] Operation operator[](size_t index) const {
    const size_t begin = offset_of(index);
    return {entries_[index].what,
            ByteView(arguments_).subspan(begin, offset_of(index + 1) - begin)};
  }

  void append(const Operation& operation) {
    entries_.push_back({operation.what, arguments_.size()});
    arguments_.insert(arguments_.end(), operation.arguments.begin(), operation.arguments.end());
  }
  void forget_oldest(size_t count) {
    const size_t size_bytes = offset_of(count);
    arguments_.erase(arguments_.begin(), arguments_.begin() + size_bytes);
    entries_.erase(entries_.begin(), entries_.begin() + count);
    for (Entry& entry : entries_) entry.arguments_offset -= size_bytes;
  }
  void clear() {
    entries_.clear();
    arguments_.clear();
  }

 private:
  struct Entry {
    decltype(Operation::what) what;
    size_t arguments_offset;
  };

  [[nodiscard]] size_t offset_of(size_t index) const {
    return index == entries_.size() ? arguments_.size() : entries_[index].arguments_offset;
  }

  std::vector<Entry> entries_;
  Bytes arguments_;
};

}  // namespace reprise::interceptor
