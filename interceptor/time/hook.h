// Defines a hook of a function of the C library, beside `real_NAME`, the definition that it hides.
//
// That is looked up when the library is loaded, so that a signal handler never has to. Hooks are
// not noexcept and hold no lock, so a thread can be cancelled in one, or jump out of it.
#pragma once

#include <dlfcn.h>

#include <atomic>

namespace reprise::time_hooks {

template <typename Function>
class Hidden {
 public:
  constexpr explicit Hidden(const char* name, const char* version = nullptr)
      : name_(name), version_(version) {}

  // Other libraries' constructors may call a hook before ours have run.
  Function* find() {
    void* found = found_.load(std::memory_order_relaxed);
    if (found == nullptr) [[unlikely]] {
      found = version_ != nullptr ? dlvsym(RTLD_NEXT, name_, version_) : dlsym(RTLD_NEXT, name_);
      found_.store(found, std::memory_order_relaxed);
    }
    return reinterpret_cast<Function*>(found);
  }

  auto operator()(auto... args) { return find()(args...); }

 private:
  const char* name_;
  const char* version_;
  std::atomic<void*> found_ = nullptr;
};

}  // namespace reprise::time_hooks

// NOLINTBEGIN(bugprone-macro-parentheses)
#define REPRISE_HIDDEN(Return, own, parameters, ...)                  \
  static constinit Hidden<Return parameters> real_##own{__VA_ARGS__}; \
  [[gnu::constructor]] static void find_##own() { real_##own.find(); }

// For a hook that has no need of the hidden function.
#define REPRISE_REPLACE(Return, name, parameters)                                       \
  extern "C" [[gnu::visibility("default")]] Return hooked_##name parameters asm(#name); \
  Return hooked_##name parameters

#define REPRISE_HOOK(Return, name, parameters)    \
  REPRISE_HIDDEN(Return, name, parameters, #name) \
  REPRISE_REPLACE(Return, name, parameters)

// For one version of `name`, which exports.map must list. `at` is "@@" for the default, else "@".
#define REPRISE_VERSIONED_HOOK(Return, own, name, at, version, parameters) \
  REPRISE_HIDDEN(Return, own, parameters, #name, version)                  \
  asm(".symver hooked_" #own ", " #name at version ", remove");            \
  extern "C" [[gnu::visibility("default")]] Return hooked_##own parameters
// NOLINTEND(bugprone-macro-parentheses)
