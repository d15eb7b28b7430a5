#include "tests/exec/device.h"

#include <cstring>
#include <stdexcept>

namespace reprise::exec {
namespace {

template <typename T>
T or_throw(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().text());
  return result.take();
}

}  // namespace

TestDevice::TestDevice(std::string_view ptx, HostInstructions host)
    : program_(or_throw(Program::load(or_throw(ptx::parse(ptx)), host))) {
  std::vector<DeviceAddress> addresses;
  for (const ModuleVariable& variable : program_->variables()) {
    addresses.push_back(map(variable.size_bytes, true).begin);
  }
  const std::vector<Bytes> contents = program_->place_variables(addresses);
  for (size_t i = 0; i < contents.size(); ++i) {
    std::copy(contents[i].begin(), contents[i].end(), ranges_[i].host);
  }
}

MappedRange TestDevice::map(size_t size_bytes, bool writable) {
  const DeviceAddress address{(ranges_.size() + 1) << 40};
  ranges_.push_back({address, size_bytes, storage_.emplace_back(size_bytes).data(), writable});
  return ranges_.back();
}

std::optional<MappedRange> TestDevice::find(DeviceAddress address) const {
  for (const MappedRange& range : ranges_) {
    if (raw(address) - raw(range.begin) < range.size_bytes) return range;
  }
  return std::nullopt;
}

Outcome TestDevice::run_with(std::string_view name, Launch launch,
                             const std::vector<ByteView>& arguments) {
  const Kernel* kernel = program_->find_kernel(name);
  REPRISE_CHECK(kernel != nullptr && kernel->params.size() == arguments.size());
  Bytes packed(kernel->argument_bytes);
  for (size_t i = 0; i < arguments.size(); ++i) {
    REPRISE_CHECK(arguments[i].size() == kernel->params[i].size_bytes);
    std::memcpy(&packed[kernel->params[i].offset], arguments[i].data(), arguments[i].size());
  }
  launch.arguments = packed;
  launch.print = [&](std::string_view text) { printed_ += text; };
  return program_->run(*kernel, launch, *this);
}

}  // namespace reprise::exec
