// The layer beneath the interceptor that makes faults, by documented calls alone. It knows nothing
// of footprints or regions, and recovery learns of its faults only as errors from the driver.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "interceptor/agent_link.h"
#include "interceptor/device/transfers.h"

namespace reprise::interceptor {

class Injector {
 public:
  Injector(AgentLink& link, Transfers& transfers) : link_(link), transfers_(transfers) {}

  // From any thread.
  void expect(std::vector<msg::Injection> injections);
  void arm(const msg::Injection& injection);
  // Whether an injection of this kind is due at `launch`. It then counts as fired.
  [[nodiscard]] bool fires(msg::InjectionKind kind, uint64_t launch) {
    return is_near(launch) && take(kind, launch);
  }

  // Whether this process has ever been told to cut a launch short.
  [[nodiscard]] bool cuts_launches() const { return cuts_launches_.load(); }
  [[nodiscard]] bool has_cut_a_launch() const { return has_cut_a_launch_.load(); }
  // Whether it has been told to do that, or to corrupt one.
  [[nodiscard]] bool spoils_launches() const { return cuts_launches() || corrupts_.load(); }

  // Adds all the memory that a launch is given.
  using Reach = FunctionRef<void(std::vector<DeviceRange>&)>;
  // Issues a launch, with any fault that is due at it.
  CUresult launch(uint64_t launch, CUstream stream, Reach reach, Issue issue,
                  bool is_verified = false);
  // What a call that has waited for the device returns, given what the driver returned. Under the
  // device's turn.
  [[nodiscard]] CUresult after_wait(CUresult result);

 private:
  [[nodiscard]] bool is_near(uint64_t launch) const {
    return launch >= earliest_.load(std::memory_order_relaxed);
  }
  std::vector<msg::Injection>::iterator find_due(msg::InjectionKind kind, uint64_t launch,
                                                 bool is_verified);
  bool is_due(msg::InjectionKind kind, uint64_t launch, bool is_verified);
  bool take(msg::InjectionKind kind, uint64_t launch, bool is_verified = false);
  void update_earliest();

  AgentLink& link_;
  Transfers& transfers_;
  std::mutex mutex_;
  std::vector<msg::Injection> pending_;
  std::atomic<uint64_t> earliest_ = UINT64_MAX;
  std::atomic<bool> cuts_launches_ = false;
  std::atomic<bool> has_cut_a_launch_ = false;
  std::atomic<bool> corrupts_ = false;
  std::atomic<bool> error_owed_ = false;
};

}  // namespace reprise::interceptor
