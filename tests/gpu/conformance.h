// Small programs that print what a device does, so that two devices can be compared line by line.
// Each scenario has a process of its own, and a deadline.
#pragma once

#include <cuda.h>

#include <string_view>
#include <vector>

namespace reprise::conformance {

struct Scenario {
  const char* name;
  void (*run)();
};

// Each program defines this.
std::vector<Scenario> scenarios();

// Prints a value on which NVIDIA's documents are silent.
void observe(std::string_view what, long long value);
// Prints a value, and fails the program unless it is the documented one.
void expect(std::string_view what, long long value, long long documented);
// For a call that only prepares: ends the scenario unless it succeeds.
void require(int result, const char* call);

#define REQUIRE(call) ::reprise::conformance::require(call, #call)

// Makes device 0's primary context current.
void enter_context();

}  // namespace reprise::conformance
