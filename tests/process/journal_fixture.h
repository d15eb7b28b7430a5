// A journal, and applications with the file hooks that work in the folder "files".
#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "checkpoint/process/file_journal.h"
#include "common/base/directory.h"
#include "common/base/files.h"
#include "tests/process/harness.h"

namespace reprise::test {

// The type, mode and contents of everything in a folder.
using Listing = std::map<std::string, std::string>;

class FileJournalTest : public ScratchTest {
 protected:
  FileJournalTest() {
    must(make_directories(path("files")));
    must(journal_.begin(0));
  }

  [[nodiscard]] ProcessSpec hooked(ProcessSpec spec) const {
    spec.working_directory = path("files");
    spec.environment.push_back("LD_PRELOAD=" + beside_test("libfile_hooks.so"));
    spec.environment.push_back(fmt::format("{}={}", kFileJournalVariable, path("journal")));
    return spec;
  }

  void run(const std::string& script) {
    ASSERT_EQ(Application(hooked(spec({"sh", "-ec", script}))).wait().exit_code, 0) << script;
  }

  std::string take_cut(Application& application, uint64_t cut) {
    const std::string image = path(fmt::format("image-{}", cut));
    must(application->dump(criu(), image, soon()));
    must(application->record_open_files(path("journal"), cut));
    must(journal_.begin(cut));
    application->thaw();
    return image;
  }

  [[nodiscard]] std::string contents(const std::string& name) const {
    return must(read_file(path("files/" + name)));
  }

  [[nodiscard]] Listing listing() const {
    Listing all;
    for (const auto& file : std::filesystem::recursive_directory_iterator(path("files"))) {
      const auto mode = static_cast<int>(file.symlink_status().permissions());
      all[file.path()] =
          fmt::format("{:o} {}", mode,
                      file.is_symlink()     ? "link " + must(read_link(file.path()))
                      : file.is_directory() ? "directory"
                                            : "file " + must(read_file(file.path())));
    }
    return all;
  }

  FileJournal journal_{path("journal")};
};

}  // namespace reprise::test
