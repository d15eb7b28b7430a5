// The kernels in a file that nvcc made, each with when it is idempotent. But for times, the report
// does not depend on the number of threads.
#pragma once

#include <string>
#include <vector>

#include "analysis/binary/disassembler.h"
#include "analysis/explain/catalog.h"
#include "analysis/explain/condition.h"

namespace reprise::explain {

struct Request {
  std::string filter;  // Keeps the kernels whose name, mangled or not, contains it.
  CodeChoice choice;
  // So many of those, any as likely as another. With one seed, a larger sample holds a smaller.
  std::optional<uint64_t> sample;
  uint64_t seed = 0;
  // Kernels share no unpacking and no run of the disassembler, and each is timed.
  bool times_each = false;
  // Without one, machine code is listed as not analysed, for that reason.
  Result<binary::Disassembler> disassembler = binary::Disassembler::find();
  Workers workers;
};

struct KernelReport {
  std::string name;  // Demangled.
  std::string mangled;
  std::string source;  // "file:line", or empty.
  Explanation explanation;
  std::vector<unsigned> targets;  // Of the PTX that was analysed: 90 for compute_90.
  Listing listing = Listing::kPtx;
  std::string arch;  // "sm_90a", or of its PTX the newest, as "compute_90".
  // From its packed module to its summary, if that was asked for and one was made.
  std::optional<Clock::duration> time;
};

struct FileReport {
  // In the catalog's order. Unless they are a sample, what the PTX of several modules says alike of
  // one kernel is here once.
  std::vector<KernelReport> kernels;
  // How many they were drawn from, if they are not all.
  std::optional<size_t> sampled_from;
  Catalog::Counts modules;
  // One for each module that could not be read, and whose kernels may therefore be missing.
  std::vector<Error> failures;
};

// Fails where catalog_of() does.
Result<FileReport> report_on(ByteView file, const Request& request);

}  // namespace reprise::explain
