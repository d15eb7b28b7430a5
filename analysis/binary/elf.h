// What a host program or library says about its use of CUDA. The file is only read, never loaded,
// and it may be stripped.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::binary {

// False for a script, and for a file that cannot be read.
[[nodiscard]] bool is_elf_file(const std::string& path);

// The module images in the bytes of a program, library, object file, static archive, fatbin, cubin
// or PTX file, fatbins among its data included. They point into `file`. Empty if it is host code
// alone.
Result<std::vector<ByteView>> module_images(ByteView file);

// A hash of the instructions of each function in a cubin, by its mangled name.
Result<std::map<std::string, size_t>> code_hashes(ByteView cubin);

// 80 for sm_80, or 0 if its header does not say.
[[nodiscard]] unsigned cubin_arch(ByteView cubin);

// Whether NVIDIA's CUDA runtime is linked into the file itself, as nvcc does by default.
Result<bool> has_static_cuda_runtime(const std::string& path);

}  // namespace reprise::binary
