// CRIU's records of the regular files that an image has open or mapped.
#pragma once

#include <set>
#include <string>

#include "common/base/function_ref.h"
#include "common/base/result.h"

namespace reprise {

Result<std::set<std::string>> files_of_image(const std::string& image_dir);

// CRIU refuses to restore if a file has another size than at the dump. That guards inputs, but a
// file that ranks share may grow after one is dumped, or before it is restored. This lifts the
// check for the paths that `chosen` accepts.
Status forget_file_sizes(const std::string& image_dir,
                         FunctionRef<bool(const std::string&)> chosen);

// Makes the image open each file under the path that `renamed` gives for its present one.
Status rename_files(const std::string& image_dir,
                    FunctionRef<std::string(const std::string&)> renamed);

}  // namespace reprise
