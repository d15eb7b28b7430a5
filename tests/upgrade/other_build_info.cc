// Linked ahead of the library build_info, whose place it takes.
#include "common/base/build_info.h"

namespace reprise {

std::string_view version() { return "0.0.1"; }
std::string_view commit() { return "000000000000"; }

}  // namespace reprise
