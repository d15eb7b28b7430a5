// Diagnostics for the user: one line on stderr, in one write, leaving errno alone.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace reprise {

void say_line(std::string_view line);

// Prints "reprise: " and the formatted text.
template <typename... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  say_line(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace reprise
