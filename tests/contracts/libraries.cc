// libraries MODE: see module.cc. It fails if cuBLAS seems to be in the global scope.
#include <dlfcn.h>

#include <cstdio>
#include <filesystem>

int main(int count, char** arguments) {
  const auto path = std::filesystem::canonical("/proc/self/exe").replace_filename("libmodule.so");
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (count != 2 || module == nullptr) {
    std::fprintf(stderr, "%s\n", module == nullptr ? dlerror() : "usage: libraries MODE");
    return 2;
  }
  if (dlsym(RTLD_DEFAULT, "cublasSgemm_v2") != nullptr || dlerror() == nullptr) return 3;
  reinterpret_cast<void (*)(const char*)>(dlsym(module, "run"))(arguments[1]);
}
