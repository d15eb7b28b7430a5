// Every entry point of the CUDA driver, NCCL and MPI, and what the interceptor does with it.
//
// The .tsv files beside this one class them by name; generate.py joins those with the installed
// headers into the table below and into wrappers.inc, from which the interceptor's exports are
// made.
//
//   local   Needs neither the device nor the agent: forwarded as it is.
//   lookup  cuGetProcAddress, which hands out our wrappers.
//   pass    Touches no device memory: forwarded once no cut holds the rank.
//   wait    The same, and tells the application that work has ended, so faults surface here.
//   reads   May carry any device bytes to the host: closes the region first.
//   writes  The same, and may write any: also waits for a save in progress.
//   hook    Has code of its own.
//   refuse  Ends the job by name when it is called.
#pragma once

#include <span>
#include <string_view>

namespace reprise::api {

enum class Library { kDriver, kNccl };

// One exported version of a driver or NCCL function.
struct EntryPoint {
  Library library;
  const char* symbol;  // "cuMemcpyHtoD_v2_ptds"
  const char* name;    // "cuMemcpyHtoD"
  int since;           // The CUDA version from which cuGetProcAddress gives it for `name`.
  bool per_thread;     // Whether a null stream is the calling thread's own.
};

// The wrappers know their entries by position here.
[[nodiscard]] std::span<const EntryPoint> entry_points();

// What cuGetProcAddress means by these arguments, or null for a name that the headers lack.
[[nodiscard]] const EntryPoint* find_driver_entry(std::string_view name, int version,
                                                  bool per_thread);

}  // namespace reprise::api
