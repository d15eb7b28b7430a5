// The doctor's checks of the operating system and the disk. None uses a device or leaves anything.
#pragma once

#include <string>
#include <vector>

#include "coordinator/probes/finding.h"

namespace reprise::cli {

Finding check_namespaces();
// CRIU traces from inside a user namespace, where it may be allowed what we are not.
Finding check_ptrace(bool criu_works);
Finding check_shared_memory();
Finding check_locked_memory();
Finding check_descriptors();
Finding check_disassembler();
// Its space and speed, or those of the folder in which it would be made.
std::vector<Finding> check_directory(const std::string& directory);

}  // namespace reprise::cli
