// A tree's shelf (common/base/shelf.h), and the shared memory and folders that it names: saved in
// the tree's image, put back from there, and removed with the tree.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/base/result.h"
#include "common/base/scratch.h"
#include "common/base/shelf.h"

namespace reprise {

class Shelf {
 public:
  static Result<Shelf> make();

  // The working directory for the tree's init.
  [[nodiscard]] const std::string& home() const { return scratch_.path(); }

  // Adds to the image of the frozen tree whose root is `tree_root`. Fails, by name, for memory that
  // would come back with other contents, or no longer shared.
  [[nodiscard]] Status save(const std::string& tree_root, const std::string& image_dir) const;
  // Fills an empty shelf, and points the image at it.
  [[nodiscard]] Status restore(const std::string& image_dir) const;

  // The plain files that the tree has made in /dev/shm. They outlive it.
  [[nodiscard]] std::vector<shelf::Record> files() const;

 private:
  explicit Shelf(Scratch scratch) : scratch_(std::move(scratch)) {}

  [[nodiscard]] std::string path() const;

  Scratch scratch_;
};

// For a rollback: removes those of an ended tree's files() that are still the same, and unused.
void take_back(const std::vector<shelf::Record>& files);

}  // namespace reprise
