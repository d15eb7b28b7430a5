#include "cpu_device/shared/flaws.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdlib>
#include <sstream>

#include "cpu_device/shared/entry.h"

namespace reprise::cpu {
namespace {

// In the order of the enum.
constexpr std::array kNames{
    "no_checkpoints",   "hanging_restore", "crashing_restore", "lost_reservations",
    "private_imports",  "undumpable",      "undumpable_child", "fault_spreads",
    "nccl_once",        "pinned_obstacle", "pool_obstacle",    "exclusive",
    "fixed_visibility", "infiniband",      "pid_socket",       "no_moves"};

std::bitset<kNames.size()> parse(const std::string& list) {
  std::bitset<kNames.size()> chosen;
  std::istringstream names(list);
  for (std::string name; std::getline(names, name, ',');) {
    const auto* known = std::find(kNames.begin(), kNames.end(), name);
    if (known == kNames.end()) unimplemented(("the flaw " + name).c_str());
    chosen.set(known - kNames.begin());
  }
  return chosen;
}

}  // namespace

const std::string& flaws() {
  static const std::string& list = *[] {
    const char* value = std::getenv("REPRISE_CPU_FLAWS");
    return new std::string(value == nullptr ? "" : value);
  }();
  return list;
}

bool has(Flaw flaw) {
  static const auto chosen = parse(flaws());
  return chosen.test(static_cast<size_t>(flaw));
}

}  // namespace reprise::cpu
