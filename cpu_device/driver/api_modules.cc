// Driver API: modules and libraries, and what their functions and kernels are.

#include "common/base/files.h"
#include "cpu_device/driver/module.h"
#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

// Declares `name`, the object that `handle` stands for in one of the driver's registries.
#define ENTER_FOR(needs, name, registry, handle)    \
  ENTER(needs);                                     \
  const auto name = driver().registry.find(handle); \
  if (!(name)) return CUDA_ERROR_INVALID_HANDLE

namespace {

template <typename Handle>
CUresult give_named(Handle* handle, const std::vector<Function>& functions, const char* name) {
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  for (const Function& function : functions) {
    if (function.kernel->name == name) {
      return give(handle, Registry<Handle, Function>::handle_of(&function));
    }
  }
  return CUDA_ERROR_NOT_FOUND;
}

template <typename Handle>
CUresult give_all(Handle* handles, unsigned capacity, const std::vector<Function>& functions) {
  if (handles == nullptr) return CUDA_ERROR_INVALID_VALUE;
  for (size_t i = 0; i < capacity && i < functions.size(); ++i) {
    handles[i] = Registry<Handle, Function>::handle_of(&functions[i]);
  }
  return CUDA_SUCCESS;
}

CUresult give_global(CUdeviceptr* address, size_t* size_bytes, const Module& module,
                     const char* name) {
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto& variables = module.program->variables();
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].name != name) continue;
    if (address != nullptr) *address = raw(module.variables[i]);
    if (size_bytes != nullptr) *size_bytes = variables[i].size_bytes;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult give_param(const Function& function, size_t index, size_t* offset, size_t* size_bytes) {
  if (index >= function.kernel->params.size()) return CUDA_ERROR_INVALID_VALUE;
  if (size_bytes != nullptr) *size_bytes = function.kernel->params[index].size_bytes;
  return give(offset, function.kernel->params[index].offset);
}

CUresult give_attribute(int* value, CUfunction_attribute attribute, const Function& function) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return give(value, function.kernel->max_threads);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return give(value, function.kernel->static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return give(value, function.dynamic_shared_limit_bytes());
    case CU_FUNC_ATTRIBUTE_NUM_REGS:  // Registers never limit occupancy here.
      return give(value, kMultiprocessorRegisters / kMultiprocessorThreads);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return give(value, function.kernel->arch);
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:  // No machine code runs here.
      return give(value, 0);
    default:
      return attribute < CU_FUNC_ATTRIBUTE_MAX ? give(value, 0) : CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult set_attribute(Function& function, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    return CUDA_SUCCESS;  // A hint, which a driver may ignore.
  }
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 ||
      value + function.kernel->static_shared_bytes > kBlockSharedOptInBytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  function.max_dynamic_shared_bytes = value;
  return CUDA_SUCCESS;
}

template <typename Load>
CUresult load_from_file(const char* path, Load load) {
  if (path == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Result<std::string> image = read_file(path);
  return image ? load(image->c_str()) : CUDA_ERROR_FILE_NOT_FOUND;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  ENTER(kContext);
  if (handle == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Module* module = nullptr;
  RETURN_IF_FAILED(load_module(call.context(), image, module));
  return give(handle, driver().modules.handle_of(module));
}

// JIT options tune a compiler, and there is none.
CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned, CUjit_option*, void**) {
  return cuModuleLoadData(handle, image);
}

CUresult cuModuleLoadFatBinary(CUmodule* handle, const void* image) {
  return cuModuleLoadData(handle, image);
}

CUresult cuModuleLoad(CUmodule* handle, const char* path) {
  return load_from_file(path, [&](const void* image) { return cuModuleLoadData(handle, image); });
}

CUresult cuModuleUnload(CUmodule handle) {
  ENTER_FOR(kContext, module, modules, handle);
  if (module->library != nullptr) return CUDA_ERROR_NOT_PERMITTED;
  RETURN_IF_FAILED(call.synchronize(*module->context));
  unload(*module);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return give(mode, CU_MODULE_LAZY_LOADING);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  ENTER_FOR(kContext, module, modules, handle);
  return give_named(function, module->functions, name);
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule handle) {
  ENTER_FOR(kNoFault, module, modules, handle);
  return give(count, module->functions.size());
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned capacity, CUmodule handle) {
  ENTER_FOR(kNoFault, module, modules, handle);
  return give_all(functions, capacity, module->functions);
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size_bytes, CUmodule handle,
                           const char* name) {
  ENTER_FOR(kContext, module, modules, handle);
  return give_global(address, size_bytes, *module, name);
}

CUresult cuLibraryLoadData(CUlibrary* handle, const void* image, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  ENTER(kNoFault);
  if (handle == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Library* library = nullptr;
  RETURN_IF_FAILED(load_library(image, library));
  return give(handle, driver().libraries.handle_of(library));
}

CUresult cuLibraryLoadFromFile(CUlibrary* handle, const char* path, CUjit_option*, void**, unsigned,
                               CUlibraryOption*, void**, unsigned) {
  return load_from_file(path, [&](const void* image) {
    return cuLibraryLoadData(handle, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
  });
}

CUresult cuLibraryUnload(CUlibrary handle) {
  ENTER_FOR(kNoFault, library, libraries, handle);
  for (const auto& entry : std::map(library->modules)) {
    RETURN_IF_FAILED(call.synchronize(*entry.first));
  }
  unload(*library);
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary handle, const char* name) {
  ENTER_FOR(kNoFault, library, libraries, handle);
  return give_named(kernel, library->kernels, name);
}

CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary handle) {
  ENTER_FOR(kNoFault, library, libraries, handle);
  return give(count, library->kernels.size());
}

CUresult cuLibraryEnumerateKernels(CUkernel* kernels, unsigned capacity, CUlibrary handle) {
  ENTER_FOR(kNoFault, library, libraries, handle);
  return give_all(kernels, capacity, library->kernels);
}

CUresult cuLibraryGetModule(CUmodule* result, CUlibrary handle) {
  ENTER_FOR(kContext, library, libraries, handle);
  Module* module = nullptr;
  RETURN_IF_FAILED(module_in(call.context(), *library, module));
  return give(result, driver().modules.handle_of(module));
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* size_bytes, CUlibrary handle,
                            const char* name) {
  ENTER_FOR(kContext, library, libraries, handle);
  Module* module = nullptr;
  RETURN_IF_FAILED(module_in(call.context(), *library, module));
  return give_global(address, size_bytes, *module, name);
}

CUresult cuKernelGetFunction(CUfunction* result, CUkernel handle) {
  ENTER_FOR(kContext, kernel, kernels, handle);
  Function* function = nullptr;
  RETURN_IF_FAILED(function_in(call.context(), *kernel, function));
  return give(result, driver().functions.handle_of(function));
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel handle) {
  ENTER_FOR(kInit, kernel, kernels, handle);
  return give(library, driver().libraries.handle_of(kernel->library));
}

CUresult cuKernelGetName(const char** name, CUkernel handle) {
  ENTER_FOR(kInit, kernel, kernels, handle);
  return give(name, kernel->kernel->name.c_str());
}

CUresult cuKernelGetParamInfo(CUkernel handle, size_t index, size_t* offset, size_t* size_bytes) {
  ENTER_FOR(kInit, kernel, kernels, handle);
  return give_param(*kernel, index, offset, size_bytes);
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel handle,
                              CUdevice device) {
  ENTER_FOR(kInit, kernel, kernels, handle);
  if (!driver().has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  return give_attribute(value, attribute, *kernel);
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel handle,
                              CUdevice device) {
  ENTER_FOR(kInit, kernel, kernels, handle);
  if (!driver().has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  return set_attribute(*kernel, attribute, value);
}

CUresult cuKernelSetCacheConfig(CUkernel handle, CUfunc_cache /*hint*/, CUdevice device) {
  ENTER_FOR(kInit, kernel, kernels, handle);
  return driver().has_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction handle) {
  ENTER_FOR(kInit, function, functions, handle);
  return give(module, driver().modules.handle_of(function->module));
}

CUresult cuFuncGetName(const char** name, CUfunction handle) {
  ENTER_FOR(kInit, function, functions, handle);
  return give(name, function->kernel->name.c_str());
}

CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size_bytes) {
  ENTER_FOR(kInit, function, functions, handle);
  return give_param(*function, index, offset, size_bytes);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  ENTER_FOR(kInit, function, functions, handle);
  return give_attribute(value, attribute, *function);
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  ENTER_FOR(kInit, function, functions, handle);
  return set_attribute(*function, attribute, value);
}

CUresult cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache /*hint*/) {
  ENTER_FOR(kInit, function, functions, handle);
  return CUDA_SUCCESS;
}
