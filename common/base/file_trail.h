// What the job did to one path after a cut, by which a rollback tells its data from an outsider's.
//
// Writes are not seen, since the C library makes most of them itself. What is seen is which files
// the job put at the path, and the spells in which it had the path closed. Every doubt is resolved
// as "not known to be an outsider's", and so is a path with no trail.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "common/base/result.h"

namespace reprise::file_journal {

class Trail {
 public:
  Trail(std::string file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

  [[nodiscard]] bool exists() const;

  // Before the job may put another file at the path. Until the matching note_put(), any file there
  // may be the job's.
  Status note_putting() const;
  Status note_put() const;
  // After the job opened the path for writing, and before it writes.
  Status note_opened() const;
  // After it closed the path. Notes nothing while any process can still write to the file.
  Status note_closed() const;
  // These bytes of the file are an outsider's.
  Status note_outsiders(uint64_t offset, uint64_t size_bytes) const;

  // The rest is for when no application process exists.

  // Makes was_replaced() false from now on. It needs no free space for a path with no trail.
  Status discard_identities() const;
  // Whether the file at the path is known not to be one that the job put there or wrote to.
  Result<bool> was_replaced() const;
  // What outsiders are known to have appended beyond `length`, in this run and those undone before.
  // The trail then holds just that, so the file may be shortened, and the answer stays the same.
  Result<std::string> settle_appends(uint64_t length) const;

 private:
  std::string file_;
  std::string path_;
};

}  // namespace reprise::file_journal
