// Puts paths back as one generation of the file journal saw them.
#pragma once

#include <span>
#include <vector>

#include "checkpoint/process/file_displaced.h"
#include "common/base/file_journal_format.h"

namespace reprise {

struct Undo {
  const file_journal::Generation& generation;
  std::span<const file_journal::Generation> older;  // Newest first.
  bool is_last;                                     // If not, the generation is dropped next.
  DisplacedFiles& displaced;
};

// `entries` are the generation's. Doing it again, after any part of it, gives the same result.
Status undo_entries(const Undo& undo, const std::vector<file_journal::Entry>& entries);

}  // namespace reprise
