// The supervisor says which libraries an application preloads, and only each agent can say by which
// path: the loader's lists have no quoting, so some folders must be reached through a link.
#pragma once

#include <string>
#include <string_view>

namespace reprise {

// In the application's settings, it stands for the job's runtime folder.
inline constexpr std::string_view kRuntimeMark = "<reprise-runtime>";

// Whether LD_PRELOAD and LD_LIBRARY_PATH can both hold it.
inline bool suits_the_loader(std::string_view path) {
  return path.find_first_of(" :;$") == std::string_view::npos;
}

inline std::string with_runtime(std::string setting, std::string_view runtime) {
  for (size_t at = 0; (at = setting.find(kRuntimeMark, at)) != std::string::npos;
       at += runtime.size()) {
    setting.replace(at, kRuntimeMark.size(), runtime);
  }
  return setting;
}

}  // namespace reprise
