// interpreter MODULE: knows nothing of CUDA, and runs a module as Python would.

#include <dlfcn.h>

#include <cstdio>

int main(int /*argc*/, char** argv) {
  void* module = dlopen(argv[1], RTLD_NOW);
  if (module == nullptr) return std::puts(dlerror());
  reinterpret_cast<void (*)()>(dlsym(module, "run"))();
}
