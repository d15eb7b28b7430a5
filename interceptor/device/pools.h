// Stream-ordered allocation, served from our own allocations. The driver's pools stay empty, and
// serve only as handles.
//
// A freed block is spare: still allocated, since work may yet use it. The stream that freed it can
// have it again at once. It goes back when the device is next drained, as at every cut.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "interceptor/device/allocations.h"
#include "interceptor/device/work.h"

namespace reprise::interceptor {

class Pools {
 public:
  // No stream has this id.
  static constexpr uint64_t kNoStream = UINT64_MAX;

  struct Pool {
    CUdevice device = 0;
    uint64_t most_bytes = 0;  // 0 for no limit.
    uint64_t used_bytes = 0;
    uint64_t high_bytes = 0;
  };

  Pools(Allocations& allocations, Work& work, Transfers& transfers)
      : allocations_(allocations), work_(work), transfers_(transfers) {}

  void add(CUmemoryPool handle, const Pool& pool);
  // Its blocks live on.
  void remove(CUmemoryPool handle) { pools_.erase(handle); }
  // Null if it has not been added.
  [[nodiscard]] Pool* find(CUmemoryPool handle);

  // These allocate in the current context, and make room by giving back spare blocks.
  CUresult allocate(CUdeviceptr& address, size_t size_bytes, CUmemoryPool pool, uint64_t stream_id);
  CUresult allocate_apart(CUdeviceptr& address, size_t size_bytes);

  // Whether an allocation that has not been freed begins there.
  [[nodiscard]] bool is_live(CUdeviceptr address) const;
  CUresult free_after(CUdeviceptr address, uint64_t stream_id);
  // Gives the block back now, or leaves it spare if the device cannot be waited for.
  CUresult free(CUdeviceptr address);

  // Gives back the spare blocks, unless the device cannot be waited for.
  CUresult trim();
  // The same, if they have grown many or large.
  CUresult trim_excess();
  // Gives them back, with the device drained.
  CUresult release_spares();
  // After Allocations has forgotten a context.
  void forget_lost();

 private:
  struct Block {
    std::shared_ptr<Pool> pool;  // Null while it is spare.
    uint64_t size_bytes = 0;
  };

  Allocations& allocations_;
  Work& work_;
  Transfers& transfers_;
  std::map<CUmemoryPool, std::shared_ptr<Pool>> pools_;
  std::map<CUdeviceptr, Block> blocks_;
  // By stream id, context and size.
  std::multimap<std::tuple<uint64_t, CUcontext, uint64_t>, CUdeviceptr> spares_;
  uint64_t spare_bytes_ = 0;
};

}  // namespace reprise::interceptor
