// What CRIU needs help with in the Unix sockets of an image.
#pragma once

#include <string>

#include "common/base/result.h"

namespace reprise {

// In the cause of a dump that failed only for what is on its way between two processes. CRIU's own
// messages about a connection that is not yet accepted have it too.
inline constexpr const char* kInFlight = "in-flight";

// Fails if a restore could drop a message that carries a descriptor.
Status check_passed_descriptors(const std::string& image_dir);

// Makes the folders that the image's sockets are bound in, which another host lacks.
Status make_socket_folders(const std::string& image_dir);

}  // namespace reprise
