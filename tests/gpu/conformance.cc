#include "tests/gpu/conformance.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

namespace reprise::conformance {
namespace {

constexpr unsigned kLimitSeconds = 40;

const char* scenario_name = "";
bool failed = false;

}  // namespace

void observe(std::string_view what, long long value) {
  fmt::print("{}: {} = {}\n", scenario_name, what, value);
  std::fflush(stdout);
}

void expect(std::string_view what, long long value, long long documented) {
  observe(what, value);
  if (value == documented) return;
  fmt::print(stderr, "{}: {} is {}, and should be {}\n", scenario_name, what, value, documented);
  failed = true;
}

void require(int result, const char* call) {
  if (result == 0) return;
  expect(call, result, 0);
  _exit(1);
}

void enter_context() {
  CUcontext context = nullptr;
  REQUIRE(cuInit(0));
  REQUIRE(cuDevicePrimaryCtxRetain(&context, 0));
  REQUIRE(cuCtxSetCurrent(context));
}

}  // namespace reprise::conformance

int main() {
  using namespace reprise::conformance;
  for (const Scenario& scenario : scenarios()) {
    scenario_name = scenario.name;
    const pid_t child = fork();
    if (child == 0) {
      alarm(kLimitSeconds);
      failed = false;
      scenario.run();
      _exit(failed ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    expect("its wait status", status, 0);
  }
  return failed ? 1 : 0;
}
