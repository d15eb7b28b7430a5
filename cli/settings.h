// Options that are not on the command line: from the environment, and else from a file.
#pragma once

#include <string>

#include "common/base/result.h"

namespace CLI {
class App;
}

namespace reprise::cli {

// Gives the options of `verb` that were not parsed their values from there. The file is that of
// --config, or else of REPRISE_CONFIG, and holds options of `run`. Any other verb takes only --dir.
Status apply_settings(CLI::App& verb, const CLI::App& run, std::string file);

}  // namespace reprise::cli
