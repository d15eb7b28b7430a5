// Runs NVIDIA's nvdisasm, the only documented way to read machine code. Thread-safe.
#pragma once

#include <string>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::binary {

class Disassembler {
 public:
  // The one that REPRISE_NVDISASM names, else the one that set-up installed, else one on the PATH
  // or in a toolkit. It has been seen to run. The error says how to get one.
  static Result<Disassembler> find();

  [[nodiscard]] const std::string& path() const { return path_; }
  // What it says of its release and build, on one line.
  [[nodiscard]] const std::string& version() const { return version_; }

  // The code of the functions with these symbol indices, with source lines if the cubin has them.
  // Fails if nvdisasm does, or takes too long.
  Result<std::string> list(ByteView cubin, std::span<const uint32_t> symbols) const;

 private:
  Disassembler(std::string path, std::string version)
      : path_(std::move(path)), version_(std::move(version)) {}
  static Result<Disassembler> at(const std::string& path);

  std::string path_;
  std::string version_;
};

// The error of find(), with what a job loses by it.
[[nodiscard]] Error without_disassembler(const Error& why);

}  // namespace reprise::binary
