// What it takes to stand in for a function of the C library.
#pragma once

#include <dlfcn.h>

#define REPRISE_FILE_HOOK extern "C" __attribute__((visibility("default")))

// The definition of `name` that the hook hides.
#define REPRISE_NEXT(name)                                                                \
  ({                                                                                      \
    static const auto kNext = reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name)); \
    kNext;                                                                                \
  })
