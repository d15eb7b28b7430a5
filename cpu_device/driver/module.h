// Loaded code. A module belongs to one context; a library becomes a module in each context that
// uses it. Everything here is called with the driver's mutex held.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "cpu_device/exec/program.h"
#include "cpu_device/shared/headers.h"

namespace reprise::cpu {

struct Context;
struct Library;
struct Module;

// A CUfunction if it has a module, a CUkernel if it has a library.
struct Function {
  const exec::Kernel* kernel = nullptr;
  Module* module = nullptr;
  Library* library = nullptr;
  std::optional<int> max_dynamic_shared_bytes;

  [[nodiscard]] int dynamic_shared_limit_bytes() const;
};

struct Module {
  Context* context = nullptr;
  Library* library = nullptr;  // If it was made from one.
  std::shared_ptr<exec::Program> program;
  std::vector<Function> functions;
  std::vector<DeviceAddress> variables;  // As program->variables().
};

struct Source {
  ptx::Module parsed;
  std::string text;  // Kept only for a recording.
};

struct Library {
  Source source;
  std::unique_ptr<exec::Program> description;  // Never run: it has no variables placed.
  std::vector<Function> kernels;
  std::map<const Context*, Module*> modules;
};

// These say on stderr why an image cannot be loaded, and register the handles of what they make.
CUresult load_module(Context& context, const void* image, Module*& module);
CUresult load_library(const void* image, Library*& library);
CUresult module_in(Context& context, Library& library, Module*& module);
// The function itself, or a kernel's function in `context`.
CUresult function_in(Context& context, Function& either, Function*& function);

void unload(Module& module);
void unload(Library& library);

}  // namespace reprise::cpu
