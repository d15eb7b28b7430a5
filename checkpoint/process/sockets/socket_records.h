// CRIU's records of the TCP sockets in an image. It saves none of their state for us.
#pragma once

#include <set>
#include <string>

#include "common/base/result.h"

namespace reprise::sockets {

// Their inodes.
Result<std::set<uint64_t>> sockets_of_image(const std::string& image_dir);

// Makes the image take each from the descriptor that it inherits as inherited_name().
Status make_sockets_inherited(const std::string& image_dir);
std::string inherited_name(uint64_t inode);

}  // namespace reprise::sockets
