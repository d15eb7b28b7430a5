// Runtime API: what nvcc's generated code registers, and the calls that name a kernel or variable.
// A fatbin is loaded when something in it is first used.

#include <mutex>
#include <unordered_map>

#include "cpu_device/runtime/call.h"

using namespace reprise::cpu;

namespace {

struct Image {
  const void* wrapper;
  CUlibrary library = nullptr;
};

// A kernel or variable, which the host knows by the address of a stand-in.
struct Symbol {
  Image* image;
  const char* name;
  CUkernel kernel = nullptr;
};

using Symbols = std::unordered_map<const void*, Symbol>;

struct Registered {
  std::mutex mutex;
  Symbols kernels;
  Symbols variables;
};

Registered& registered() {
  static Registered& instance = *new Registered;  // Exit handlers still use it.
  return instance;
}

// What <<<>>> gave. They nest when an argument of one launch makes another.
struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
  Configuration* outer;
};

thread_local Configuration* innermost_configuration = nullptr;

Code load(Image& image) {
  if (image.library != nullptr) return cudaSuccess;
  return DRIVER(cuLibraryLoadData)(&image.library, image.wrapper, nullptr, nullptr, 0, nullptr,
                                   nullptr, 0);
}

// `function` is a kernel's stand-in, or else taken to be a cudaKernel_t, which the driver checks.
Code find_kernel(const void* function, CUkernel& kernel) {
  if (function == nullptr) return cudaErrorInvalidDeviceFunction;
  const std::lock_guard lock(registered().mutex);
  const auto found = registered().kernels.find(function);
  if (found == registered().kernels.end()) {
    kernel = static_cast<CUkernel>(const_cast<void*>(function));
    return cudaSuccess;
  }
  Symbol& symbol = found->second;
  if (symbol.kernel == nullptr) {
    RETURN_IF_FAILED(load(*symbol.image));
    RETURN_IF_FAILED(
        DRIVER(cuLibraryGetKernel)(&symbol.kernel, symbol.image->library, symbol.name));
  }
  kernel = symbol.kernel;
  return cudaSuccess;
}

// Runs `body(kernel)` in a context, as a runtime call.
template <typename Body>
cudaError_t with_kernel(const void* function, Body body) {
  CUkernel kernel = nullptr;
  RETURN_IF_FAILED(IN_CONTEXT(find_kernel(function, kernel)));
  return finish(body(kernel));
}

CUfunction as_function(CUkernel kernel) { return reinterpret_cast<CUfunction>(kernel); }

Code find_variable(const void* variable, void** address, size_t* size_bytes) {
  if (address == nullptr && size_bytes == nullptr) return cudaErrorInvalidValue;
  const std::lock_guard lock(registered().mutex);
  const auto found = registered().variables.find(variable);
  if (found == registered().variables.end()) return cudaErrorInvalidSymbol;
  const Symbol& symbol = found->second;
  RETURN_IF_FAILED(load(*symbol.image));
  // Both are asked for every time, so that an interceptor learns the variable's whole extent.
  void* found_address = nullptr;
  size_t found_bytes = 0;
  RETURN_IF_FAILED(DRIVER(cuLibraryGetGlobal)(as_address(&found_address), &found_bytes,
                                              symbol.image->library, symbol.name));
  if (address != nullptr) *address = found_address;
  if (size_bytes != nullptr) *size_bytes = found_bytes;
  return cudaSuccess;
}

Code as_launch_error(CUresult result) {
  return result == CUDA_ERROR_INVALID_VALUE ? Code{cudaErrorInvalidConfiguration} : Code{result};
}

Code get_attributes(cudaFuncAttributes* a, CUkernel kernel) {
  if (a == nullptr) return cudaErrorInvalidValue;
  *a = {};
  int device = 0;
  Code code = current_device(device);
  const auto get = [&](auto& field, CUfunction_attribute attribute) {
    int value = 0;
    if (code == cudaSuccess) code = DRIVER(cuKernelGetAttribute)(&value, attribute, kernel, device);
    field = value;
  };
  get(a->sharedSizeBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  get(a->constSizeBytes, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  get(a->localSizeBytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  get(a->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  get(a->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS);
  get(a->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  get(a->binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  get(a->maxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  return code;
}

void add_symbol(Symbols& symbols, const void* stand_in, void** image, const char* name) {
  const std::lock_guard lock(registered().mutex);
  symbols.try_emplace(stand_in, Symbol{reinterpret_cast<Image*>(image), name});
}

}  // namespace

REPRISE_EXPORT void** __cudaRegisterFatBinary(void* wrapper) {
  return reinterpret_cast<void**>(new Image{wrapper});
}

REPRISE_EXPORT void __cudaRegisterFatBinaryEnd(void** /*image*/) {}

// Its library stays loaded: kernels may still be running, and this is usually the process's exit.
REPRISE_EXPORT void __cudaUnregisterFatBinary(void** handle) {
  auto* image = reinterpret_cast<Image*>(handle);
  const auto is_in_image = [&](const auto& entry) { return entry.second.image == image; };
  const std::lock_guard lock(registered().mutex);
  std::erase_if(registered().kernels, is_in_image);
  std::erase_if(registered().variables, is_in_image);
  delete image;
}

REPRISE_EXPORT void __cudaRegisterFunction(void** image, const char* stand_in, char*,
                                           const char* name, int, uint3*, uint3*, dim3*, dim3*,
                                           int*) {
  add_symbol(registered().kernels, stand_in, image, name);
}

REPRISE_EXPORT void __cudaRegisterVar(void** image, char* stand_in, char*, const char* name, int,
                                      size_t, int, int) {
  add_symbol(registered().variables, stand_in, image, name);
}

REPRISE_EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                                    cudaStream_t stream) {
  innermost_configuration =
      new Configuration{grid, block, shared_bytes, stream, innermost_configuration};
  return 0;
}

REPRISE_EXPORT cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                                      void* stream) {
  const Configuration* configuration = innermost_configuration;
  if (configuration == nullptr) return finish(cudaErrorMissingConfiguration);
  *grid = configuration->grid;
  *block = configuration->block;
  *shared_bytes = configuration->shared_bytes;
  *static_cast<cudaStream_t*>(stream) = configuration->stream;
  innermost_configuration = configuration->outer;
  delete configuration;
  return cudaSuccess;
}

// Generated code asks once and keeps the answer even if this fails, so the answer is the stand-in
// itself, and any error comes at each launch.
REPRISE_EXPORT cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stand_in) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(stand_in));
  return cudaSuccess;
}

REPRISE_EXPORT cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block,
                                              void** args, size_t shared_bytes,
                                              cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, args, shared_bytes, stream);
}

REPRISE_EXPORT cudaError_t __cudaLaunchKernel_ptsz(cudaKernel_t kernel, dim3 grid, dim3 block,
                                                   void** args, size_t shared_bytes,
                                                   cudaStream_t stream) {
  const PerThreadScope scope;
  return cudaLaunchKernel(kernel, grid, block, args, shared_bytes, stream);
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** args,
                             size_t shared_bytes, cudaStream_t stream) {
  if (shared_bytes > UINT32_MAX) return finish(cudaErrorInvalidConfiguration);
  return with_kernel(function, [&](CUkernel kernel) {
    return as_launch_error(DRIVER(cuLaunchKernel)(as_function(kernel), grid.x, grid.y, grid.z,
                                                  block.x, block.y, block.z, shared_bytes, stream,
                                                  args, nullptr));
  });
}

cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block, void** args,
                                        size_t shared_bytes, cudaStream_t stream) {
  if (shared_bytes > UINT32_MAX) return finish(cudaErrorInvalidConfiguration);
  return with_kernel(function, [&](CUkernel kernel) {
    return as_launch_error(DRIVER(cuLaunchCooperativeKernel)(as_function(kernel), grid.x, grid.y,
                                                             grid.z, block.x, block.y, block.z,
                                                             shared_bytes, stream, args));
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* function, void** args) {
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  if (c == nullptr || c->dynamicSmemBytes > UINT32_MAX) return finish(cudaErrorInvalidValue);
  const CUlaunchConfig config{c->gridDim.x,
                              c->gridDim.y,
                              c->gridDim.z,
                              c->blockDim.x,
                              c->blockDim.y,
                              c->blockDim.z,
                              static_cast<unsigned>(c->dynamicSmemBytes),
                              c->stream,
                              reinterpret_cast<CUlaunchAttribute*>(c->attrs),
                              c->numAttrs};
  return with_kernel(function, [&](CUkernel kernel) {
    return as_launch_error(DRIVER(cuLaunchKernelEx)(&config, as_function(kernel), args, nullptr));
  });
}

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  if (kernel == nullptr) return finish(cudaErrorInvalidValue);
  return IN_CONTEXT(find_kernel(function, *kernel));
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* result, const void* function) {
  return with_kernel(function,
                     [&](CUkernel kernel) { return DRIVER(cuKernelGetFunction)(result, kernel); });
}

cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return with_kernel(function,
                     [&](CUkernel kernel) { return DRIVER(cuKernelGetName)(name, kernel); });
}

cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset,
                                 size_t* size_bytes) {
  return with_kernel(function, [&](CUkernel kernel) {
    return DRIVER(cuKernelGetParamInfo)(kernel, index, offset, size_bytes);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return with_kernel(function, [&](CUkernel kernel) { return get_attributes(attributes, kernel); });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  int device = 0;
  RETURN_IF_FAILED(cudaGetDevice(&device));
  return with_kernel(function, [&](CUkernel kernel) {
    return DRIVER(cuKernelSetAttribute)(static_cast<CUfunction_attribute>(attribute), value, kernel,
                                        device);
  });
}

cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache config) {
  int device = 0;
  RETURN_IF_FAILED(cudaGetDevice(&device));
  return with_kernel(function, [&](CUkernel kernel) {
    return DRIVER(cuKernelSetCacheConfig)(kernel, static_cast<CUfunc_cache>(config), device);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* blocks, const void* function, int block_threads, size_t shared_bytes, unsigned flags) {
  return with_kernel(function, [&](CUkernel kernel) {
    return DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(
        blocks, as_function(kernel), block_threads, shared_bytes, flags);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int block_threads, size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, block_threads,
                                                                shared_bytes, cudaOccupancyDefault);
}

cudaError_t cudaGetSymbolAddress(void** address, const void* variable) {
  return IN_CONTEXT(find_variable(variable, address, nullptr));
}

cudaError_t cudaGetSymbolSize(size_t* size_bytes, const void* variable) {
  return IN_CONTEXT(find_variable(variable, nullptr, size_bytes));
}
