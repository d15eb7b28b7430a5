// Driver API: the linker, for one input. Its output is that input's PTX, since no machine code runs
// here.

#include <algorithm>
#include <string>
#include <utility>

#include "common/base/files.h"
#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

struct CUlinkState_st {
  std::optional<std::string> image;
};

CUresult cuLinkCreate(unsigned count, CUjit_option* options, void** values, CUlinkState* state) {
  ENTER(kContext);
  if (state == nullptr || (count != 0 && (options == nullptr || values == nullptr))) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  // Programs print the logs, so they must be left empty and not unwritten.
  const auto clear_log = [&](CUjit_option buffer, CUjit_option size) {
    const size_t buffer_at = std::find(options, options + count, buffer) - options;
    const size_t size_at = std::find(options, options + count, size) - options;
    if (buffer_at == count || size_at == count || values[buffer_at] == nullptr) return;
    if (std::exchange(values[size_at], nullptr) != nullptr)
      *static_cast<char*>(values[buffer_at]) = '\0';
  };
  clear_log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES);
  clear_log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  return give(state, new CUlinkState_st);
}

CUresult cuLinkAddData(CUlinkState state, CUjitInputType type, void* data, size_t size_bytes,
                       const char* /*name*/, unsigned, CUjit_option*, void**) {
  ENTER(kContext);
  if (state == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (data == nullptr || size_bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (type != CU_JIT_INPUT_PTX && type != CU_JIT_INPUT_FATBINARY) {
    unimplemented("linking anything but PTX or a fatbin");
  }
  if (state->image) unimplemented("linking several inputs");
  state->image.emplace(static_cast<const char*>(data), size_bytes);
  return CUDA_SUCCESS;
}

CUresult cuLinkAddFile(CUlinkState state, CUjitInputType type, const char* path, unsigned count,
                       CUjit_option* options, void** values) {
  if (path == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Result<std::string> image = read_file(path);
  if (!image) return CUDA_ERROR_FILE_NOT_FOUND;
  return cuLinkAddData(state, type, image->data(), image->size(), path, count, options, values);
}

CUresult cuLinkComplete(CUlinkState state, void** image, size_t* size_bytes) {
  ENTER(kContext);
  if (state == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (!state->image) return CUDA_ERROR_INVALID_VALUE;
  if (size_bytes != nullptr) *size_bytes = state->image->size() + 1;
  return give(image, state->image->data());
}

CUresult cuLinkDestroy(CUlinkState state) {
  if (state == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  delete state;
  return CUDA_SUCCESS;
}
