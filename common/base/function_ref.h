// A callable that is borrowed for the length of a call. Unlike std::function it never allocates.
#pragma once

#include <type_traits>

namespace reprise {

template <typename Signature>
class FunctionRef;

template <typename R, typename... Args>
class FunctionRef<R(Args...)> {
 public:
  template <typename F>
    requires(!std::is_same_v<F, FunctionRef>)
  FunctionRef(const F& callable)
      : callable_(&callable), call_([](const void* target, Args... args) -> R {
          return (*static_cast<const F*>(target))(args...);
        }) {}

  R operator()(Args... args) const { return call_(callable_, args...); }

 private:
  const void* callable_;
  R (*call_)(const void*, Args...);
};

}  // namespace reprise
