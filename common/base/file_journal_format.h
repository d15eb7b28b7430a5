// The folder in which a job's processes note what its files were before they changed them.
//
//   CUT/            a generation: the state at that cut of each path changed since
//   CUT/intact      removed, which takes no free space, when a change goes unrecorded
//   CUT/HASH.whole  a path's absence or all of it
//   CUT/HASH.length a file's length; undone after HASH.whole, which may hold later appends
//   open/           lists of the files that each rank has open for writing at a coming cut
//
// Entries appear whole or not at all, and the first writer wins, across processes and hosts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/fd.h"
#include "common/base/result.h"

namespace reprise {

inline constexpr const char* kFileJournalVariable = "REPRISE_FILE_JOURNAL";

}  // namespace reprise
