// Messages, inputs and effects in words, for the trace.
#pragma once

#include <cxxabi.h>
#include <fmt/core.h>

#include <cstdlib>
#include <string>
#include <typeinfo>
#include <variant>

namespace reprise::simulation {

inline std::string short_name(const std::type_info& type) {
  char* demangled = abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr);
  const std::string name = demangled;
  std::free(demangled);
  return name.substr(name.rfind(':') + 1);
}

void describe_counters(std::string& words, const auto& counters) {
  for (const auto& counter : counters) words += fmt::format(" c{}={}", counter.key, counter.count);
}

template <typename... Kinds>
std::string describe(const std::variant<Kinds...>& any) {
  return std::visit(
      [](const auto& held) {
        std::string words = short_name(typeid(held));
        if constexpr (requires { held.cut; }) words += fmt::format(" cut {}", held.cut);
        if constexpr (requires { held.checkpoint; }) words += fmt::format(" {}", held.checkpoint);
        if constexpr (requires { held.round; }) words += fmt::format(" round {}", held.round);
        if constexpr (requires { held.counters; }) describe_counters(words, held.counters);
        if constexpr (requires { held.targets; }) describe_counters(words, held.targets);
        if constexpr (requires { held.waiting; }) words += held.waiting ? " waiting" : "";
        if constexpr (requires { held.release; }) words += held.release ? " release" : "";
        if constexpr (requires { held.error; }) words += " " + held.error;
        if constexpr (requires { held.text; }) words += " " + held.text;
        if constexpr (requires { held.what; }) words += " " + held.what;
        if constexpr (requires { held.line; }) words += " " + held.line;
        if constexpr (requires { held.event; }) words += " " + held.event.text;
        return words;
      },
      any);
}

}  // namespace reprise::simulation
