// The driver's side of its link with our NCCL.

#include <algorithm>

#include "cpu_device/driver/state.h"
#include "cpu_device/shared/link.h"

namespace reprise::cpu {
namespace {

std::optional<View> view_of(DeviceAddress address, uint64_t size_bytes, Access access) {
  if (size_bytes == 0) return View();
  const Lock lock(driver().mutex);
  return driver().memory.view(raw(address), size_bytes, access);
}

class Link final : public DriverLink {
 public:
  CUresult enqueue(CUcontext handle, std::span<const CUstream> handles, Work work) override {
    ENTER(kNoFault);
    Context* context = driver().contexts.find(handle).get();
    std::vector<std::shared_ptr<Stream>> streams(handles.size());
    Operation operation{.work = std::move(work), .runs_after_fault = true};
    for (size_t i = 0; i < handles.size(); ++i) {
      RETURN_IF_FAILED(call.find_stream(handles[i], streams[i], context));
      if (streams[i]->captured) unimplemented("NCCL calls in a stream capture");
      if (&streams[i]->context != context) return CUDA_ERROR_INVALID_HANDLE;
    }
    const auto others = std::span(streams).subspan(1);
    for (const auto& other : others) operation.after.push_back(other->submit(call.lock(), {}));
    const Marker done = streams.front()->submit(call.lock(), std::move(operation));
    for (const auto& other : others) other->submit(call.lock(), {.after = {done}});
    return CUDA_SUCCESS;
  }

  CUresult read(DeviceAddress from, std::span<std::byte> to) override {
    const auto source = view_of(from, to.size(), Access::kRead);
    if (!source) return CUDA_ERROR_ILLEGAL_ADDRESS;
    copy_bytes(View(to), 0, *source, 0, to.size());
    return CUDA_SUCCESS;
  }

  CUresult write(DeviceAddress to, ByteView from) override {
    const auto target = view_of(to, from.size(), Access::kWrite);
    if (!target) return CUDA_ERROR_ILLEGAL_ADDRESS;
    copy_bytes(*target, 0, View({const_cast<std::byte*>(from.data()), from.size()}), 0,
               from.size());
    return CUDA_SUCCESS;
  }

  [[nodiscard]] bool faulted() const override { return driver().faulted; }

  void count_communicators(int change) override {
    const Lock lock(driver().mutex);
    driver().communicators += change;
  }
};

}  // namespace

REPRISE_EXPORT DriverLink* reprise_cpu_device_link() {
  static Link link;
  return &link;
}

}  // namespace reprise::cpu
