#include "cpu_device/nccl/split.h"

#include <algorithm>
#include <cstring>

#include "common/base/random.h"

namespace reprise::cpu {
namespace {

struct Wish {
  MeshId id;  // Used if this rank comes first.
  int64_t parent_rank = 0;
  int color = 0;
  int key = 0;
};

}  // namespace

Split::Split(std::shared_ptr<Communicator> parent, int color, int key)
    : parent_(std::move(parent)), color_(color) {
  const Wish own{{random_u64(), random_u64() | 1}, parent_->mesh().rank(), color, key};
  const ByteView bytes = std::as_bytes(std::span(&own, 1));
  wishes_ = parent_->gather({bytes.begin(), bytes.end()});
}

Result<std::shared_ptr<Communicator>> Split::finish() {
  const Bytes bytes = wishes_.get();
  if (bytes.empty()) return Error{"a rank was lost during ncclCommSplit"};
  if (color_ == NCCL_SPLIT_NOCOLOR) return std::shared_ptr<Communicator>();
  std::vector<Wish> members(parent_->mesh().size());
  std::memcpy(static_cast<void*>(members.data()), bytes.data(), bytes.size());
  std::erase_if(members, [&](const Wish& wish) { return wish.color != color_; });
  std::ranges::sort(members, {}, [](const Wish& w) { return std::pair(w.key, w.parent_rank); });
  const auto own = std::ranges::find(members, parent_->mesh().rank(), &Wish::parent_rank);
  return std::make_shared<Communicator>(members.front().id, own - members.begin(), members.size(),
                                        parent_->context(), parent_->device());
}

}  // namespace reprise::cpu
