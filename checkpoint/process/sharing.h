// Whether a frozen tree's shared memory is its alone. Only then can its image bring that back.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/shelf.h"

namespace reprise {

// `saved` is what the image will hold of the shelf at `shelf_path`. Names the first memory found
// that the tree shares with another rank or program, unless that is an input which it only reads.
Status check_sharing(const std::string& tree_root, const std::string& shelf_path,
                     const std::vector<shelf::Record>& saved);

}  // namespace reprise
