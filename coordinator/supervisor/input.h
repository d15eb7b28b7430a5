// The job's stdin. A rollback reads it again, so all of it is kept in a file before the job starts.
#pragma once

#include <string>

#include "common/base/result.h"

namespace reprise {

// Copies our stdin to `path`. A terminal, or a pipe that stays silent, is no input and makes no
// file.
Status keep_input(const std::string& path);

// Warns if input that keep_input did not wait for has come since.
void warn_of_unread_input();

}  // namespace reprise
