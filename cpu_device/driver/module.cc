#include "cpu_device/driver/module.h"

#include <algorithm>

#include "analysis/binary/fatbin.h"
#include "common/base/log.h"
#include "cpu_device/driver/recording.h"
#include "cpu_device/driver/state.h"

namespace reprise::cpu {
namespace {

CUresult refuse(CUresult code, const Error& error) {
  say("the CPU device cannot load a module: {}", error.text());
  return code;
}

CUresult parse_image(const void* pointer, Source& source) {
  if (pointer == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto image = binary::image_at(pointer);
  if (!image) return refuse(CUDA_ERROR_INVALID_IMAGE, image.error());
  const auto entries = binary::ptx_entries(*image);
  if (!entries) return refuse(CUDA_ERROR_INVALID_IMAGE, entries.error());
  const binary::PtxEntry* entry = binary::best_entry(*entries, kArch);
  if (entry == nullptr) {
    return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU,
                  {fmt::format("it holds no PTX for compute_{} or older", kArch),
                   fmt::format("build it with -arch=compute_{}", kArch)});
  }
  const auto text = binary::ptx_text(*entry);
  if (!text) return refuse(CUDA_ERROR_INVALID_IMAGE, text.error());
  auto parsed = ptx::parse(*text);
  if (!parsed) return refuse(CUDA_ERROR_INVALID_PTX, parsed.error());
  source.parsed = parsed.take();
  if (is_recording()) source.text = *text;
  return CUDA_SUCCESS;
}

CUresult place_variables(Module& module) {
  AddressSpace& memory = driver().memory;
  for (const exec::ModuleVariable& variable : module.program->variables()) {
    if (variable.is_managed) unimplemented("__managed__ variables");
    const Range* range =
        memory.allocate(Range::Origin::kVariable, module.context, module.context->device,
                        std::max<uint64_t>(variable.size_bytes, 1),
                        std::max<uint64_t>(variable.alignment, kAllocationAlignment));
    if (range == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
    module.variables.push_back(DeviceAddress{range->begin});
  }
  const std::vector<Bytes> contents = module.program->place_variables(module.variables);
  for (size_t i = 0; i < contents.size(); ++i) {
    const auto bytes = memory.range_at(raw(module.variables[i]))->backing->bytes();
    REPRISE_CHECK(contents[i].size() <= bytes.size());
    std::copy(contents[i].begin(), contents[i].end(), bytes.begin());
  }
  return CUDA_SUCCESS;
}

CUresult instantiate(Context& context, Source source, Module*& result) {
  auto program = exec::Program::load(std::move(source.parsed));
  if (!program) return refuse(CUDA_ERROR_INVALID_PTX, program.error());
  const auto module = std::make_shared<Module>(Module{.context = &context});
  module->program = program.take();
  driver().modules.add(module);
  if (const CUresult placed = place_variables(*module); placed != CUDA_SUCCESS) {
    unload(*module);
    return placed;
  }
  if (is_recording()) record_module(*module->program, source.text, module->variables);
  for (const exec::Kernel& kernel : module->program->kernels()) {
    module->functions.push_back({.kernel = &kernel, .module = module.get()});
  }
  for (Function& function : module->functions) driver().functions.add({module, &function});
  result = module.get();
  return CUDA_SUCCESS;
}

}  // namespace

int Function::dynamic_shared_limit_bytes() const {
  if (max_dynamic_shared_bytes) return *max_dynamic_shared_bytes;
  if (module != nullptr && module->library != nullptr) {
    return module->library->kernels[this - module->functions.data()].dynamic_shared_limit_bytes();
  }
  return std::max(0, kBlockSharedBytes - static_cast<int>(kernel->static_shared_bytes));
}

CUresult load_module(Context& context, const void* image, Module*& module) {
  Source source;
  RETURN_IF_FAILED(parse_image(image, source));
  return instantiate(context, std::move(source), module);
}

CUresult load_library(const void* image, Library*& result) {
  const auto library = std::make_shared<Library>();
  RETURN_IF_FAILED(parse_image(image, library->source));
  auto program = exec::Program::load(library->source.parsed);
  if (!program) return refuse(CUDA_ERROR_INVALID_PTX, program.error());
  library->description = program.take();
  for (const exec::Kernel& kernel : library->description->kernels()) {
    library->kernels.push_back({.kernel = &kernel, .library = library.get()});
  }
  for (Function& kernel : library->kernels) driver().kernels.add({library, &kernel});
  driver().libraries.add(library);
  result = library.get();
  return CUDA_SUCCESS;
}

CUresult module_in(Context& context, Library& library, Module*& module) {
  if (const auto found = library.modules.find(&context); found != library.modules.end()) {
    module = found->second;
    return CUDA_SUCCESS;
  }
  RETURN_IF_FAILED(instantiate(context, library.source, module));
  module->library = &library;
  library.modules[&context] = module;
  return CUDA_SUCCESS;
}

CUresult function_in(Context& context, Function& either, Function*& function) {
  if (either.module != nullptr) {
    function = &either;
    return either.module->context == &context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  }
  Module* module = nullptr;
  RETURN_IF_FAILED(module_in(context, *either.library, module));
  function = &module->functions[&either - either.library->kernels.data()];
  return CUDA_SUCCESS;
}

void unload(Module& module) {
  for (const DeviceAddress address : module.variables) driver().memory.remove(raw(address));
  for (const Function& function : module.functions) driver().functions.remove(&function);
  if (module.library != nullptr) module.library->modules.erase(module.context);
  driver().modules.remove(&module);
}

void unload(Library& library) {
  while (!library.modules.empty()) unload(*library.modules.begin()->second);
  for (const Function& kernel : library.kernels) driver().kernels.remove(&kernel);
  driver().libraries.remove(&library);
}

}  // namespace reprise::cpu
