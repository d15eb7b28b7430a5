// Learns from NVML that a GPU is lost, or has had an error that only a reset clears. Where there is
// no NVML it learns nothing, and such a GPU shows in the errors of CUDA calls.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <thread>

namespace reprise {

class GpuWatch {
 public:
  // Called on another thread, again and again, since a coordinator may die before it acts.
  using Alarm = std::function<void(std::string)>;
  explicit GpuWatch(Alarm alarm) : alarm_(std::move(alarm)) {}

  // As Driver::uuid_of gives it. Does nothing for one that is watched.
  void watch(const std::string& uuid);

 private:
  const Alarm alarm_;
  std::map<std::string, std::jthread> threads_;
};

}  // namespace reprise
