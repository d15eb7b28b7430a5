// A copy of the configuration that the application gave a communicator, from which that can be made
// again. It is always a blocking one: such a call may return finished, so none is in progress at a
// cut.
#pragma once

#include <nccl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

namespace reprise::interceptor {

class NcclConfig {
 public:
  // The application may have been built with a shorter struct, or a longer one.
  explicit NcclConfig(const ncclConfig_t& given) {
    const size_t size_bytes = std::min(given.size, kMostBytes);
    std::memcpy(static_cast<void*>(&copy_), &given, size_bytes);
    ncclConfig_t& known = copy_.known;
    known.size = size_bytes;
    known.commName = nullptr;
    if (known.netName != nullptr) net_name_ = known.netName;
    if (known.blocking == 0) known.blocking = 1;
  }

  // Valid until this moves.
  [[nodiscard]] ncclConfig_t* for_nccl() {
    if (copy_.known.netName != nullptr) copy_.known.netName = net_name_.c_str();
    return &copy_.known;
  }

 private:
  // That of NCCL 2.32, whose added members are all integers. Later ones may be pointers, which we
  // could not keep alive, so they are left to NCCL's defaults.
  static constexpr size_t kMostBytes = 120;

  struct {
    ncclConfig_t known = NCCL_CONFIG_INITIALIZER;
    std::array<std::byte, kMostBytes> later{};
  } copy_;
  std::string net_name_;
};

}  // namespace reprise::interceptor
