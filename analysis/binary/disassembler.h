// Runs NVIDIA's nvdisasm, the only documented way to read machine code. Thread-safe.
#pragma once

#include <string>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::binary {

class Disassembler {
 public:
  // The one that REPRISE_NVDISASM names, else the one that set-up installed, else one on the PATH
  // or in a toolkit. The error says how to get one.
  static Result<Disassembler> find();

  [[nodiscard]] const std::string& path() const { return path_; }

  // The code of the functions with these symbol indices, with source lines if the cubin has them.
  // Fails if nvdisasm does, or takes too long.
  Result<std::string> list(ByteView cubin, std::span<const uint32_t> symbols) const;

 private:
  explicit Disassembler(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace reprise::binary
