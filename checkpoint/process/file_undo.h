// Puts paths back as one generation of the file journal saw them.
#pragma once

#include <vector>

#include "common/base/file_journal_format.h"

namespace reprise {

// `entries` are sorted by path. Doing it again, after any part of it, gives the same result.
Status undo_entries(const std::vector<file_journal::Entry>& entries);

}  // namespace reprise
