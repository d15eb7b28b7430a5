// The result of one check or probe of a machine.
#pragma once

#include <string>

namespace reprise {

enum class Grade { kPass, kSkip, kWarn, kFail };

inline const char* name_of(Grade grade) {
  constexpr const char* kNames[] = {"pass", "skip", "warn", "fail"};
  return kNames[static_cast<int>(grade)];
}

struct Finding {
  std::string name;
  Grade grade = Grade::kPass;
  std::string text;    // What was seen, or the cause.
  std::string remedy;  // Empty for a pass.

  [[nodiscard]] bool bad() const { return grade >= Grade::kWarn; }
};

}  // namespace reprise
