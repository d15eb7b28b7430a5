// What the verbs ask of a running job's coordinator.
#pragma once

#include <cstdint>
#include <string>

#include "checkpoint/store/store.h"

namespace reprise::cli {

// JSON, as JobDriver::describe gives it.
Result<std::string> ask_description(const std::string& job_directory);

// Gives the checkpoint once it is committed.
Result<uint64_t> ask_checkpoint(const std::string& job_directory, bool stop);

Result<Collected> ask_collection(const std::string& job_directory, uint64_t keep);

}  // namespace reprise::cli
