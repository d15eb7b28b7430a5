// inner_nccl_user LIBRARY FUNCTION: prints what the function returns.
#include <dlfcn.h>

#include <cstdio>

int main(int argc, char** argv) {
  void* library = argc == 3 ? dlopen(argv[1], RTLD_LAZY) : nullptr;
  void* function = library != nullptr ? dlsym(library, argv[2]) : nullptr;
  if (function == nullptr) return 1;
  std::printf("%d\n", reinterpret_cast<int (*)()>(function)());
}
