// The least of a driver: memory, and a module to launch kernels from.
#pragma once

#include <deque>
#include <span>
#include <string>

#include "cpu_device/exec/program.h"

namespace reprise::exec {

// Passed to a kernel as a pointer.
template <typename T>
struct Buffer : std::span<T> {
  DeviceAddress address;
};

class TestDevice : public DeviceMemory {
 public:
  TestDevice(std::string_view ptx, HostInstructions host);

  template <typename T>
  Buffer<T> allocate(size_t count, bool writable = true) {
    const MappedRange range = map(count * sizeof(T), writable);
    return {{reinterpret_cast<T*>(range.host), count}, range.begin};
  }

  template <typename... Arguments>
  Outcome run(std::string_view kernel, const Launch& launch, const Arguments&... arguments) {
    return run_with(kernel, launch, {bytes_in(arguments)...});
  }

  [[nodiscard]] std::optional<MappedRange> find(DeviceAddress address) const override;
  [[nodiscard]] const Program& program() const { return *program_; }
  [[nodiscard]] const std::string& printed() const { return printed_; }

 private:
  template <typename T>
  static ByteView bytes_in(const T& value) {
    return std::as_bytes(std::span(&value, 1));
  }
  template <typename T>
  static ByteView bytes_in(const Buffer<T>& buffer) {
    return bytes_in(buffer.address);
  }
  MappedRange map(size_t size_bytes, bool writable);
  Outcome run_with(std::string_view name, Launch launch, const std::vector<ByteView>& arguments);

  std::unique_ptr<Program> program_;
  std::deque<Bytes> storage_;
  std::vector<MappedRange> ranges_;
  std::string printed_;
};

}  // namespace reprise::exec
