#include "checkpoint/process/file_journal.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <sstream>

#include "checkpoint/process/file_undo.h"
#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/random.h"

namespace reprise {
namespace {

using file_journal::Generation;

// Holds a file CUT.RANDOM from each announcer: for each open file a letter, its path and a NUL.
constexpr const char* kAnnouncements = "/open";
constexpr char kAppendOnly = 'a';
constexpr char kAnyWrite = 'w';

// A generation comes and goes by a rename, so that nobody ever sees a part of one.
constexpr const char* kComing = "/coming";
constexpr const char* kGoing = "/going";

Status move(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) return errno_error("cannot rename " + from);
  return {};
}

Status drop_generation(const std::string& folder, uint64_t cut) {
  REPRISE_TRY(remove_tree(folder + kGoing));
  REPRISE_TRY(move(Generation::of(folder, cut).folder(), folder + kGoing));
  return remove_tree(folder + kGoing);
}

Status save_announced(const std::string& folder, uint64_t cut, const Generation& generation) {
  const std::string lists = folder + kAnnouncements;
  for (const std::string& name : REPRISE_TRY(list_directory(lists))) {
    const std::string list = fmt::format("{}/{}", lists, name);
    if (name.starts_with(fmt::format("{}.", cut))) {
      std::istringstream records(REPRISE_TRY(read_file(list)));
      for (std::string record; std::getline(records, record, '\0');) {
        // One without its NUL was cut short, and its announcer has failed that cut.
        if (records.eof() || record.empty()) break;
        const std::string path = record.substr(1);
        REPRISE_TRY(record[0] == kAppendOnly ? generation.save_length(path)
                                             : generation.save_whole(path));
      }
    }
  }
  return {};
}

Status forget_announcements(const std::string& folder) {
  const std::string lists = folder + kAnnouncements;
  for (const std::string& name : REPRISE_TRY(list_directory(lists))) {
    REPRISE_TRY(remove_tree(fmt::format("{}/{}", lists, name)));
  }
  return {};
}

}  // namespace

Status FileJournal::begin(uint64_t cut) {
  REPRISE_TRY(make_directories(folder_ + kAnnouncements));
  const std::vector<uint64_t> cuts = REPRISE_TRY(file_journal::list_cuts(folder_));
  if (cut == 0) {
    for (const uint64_t old : cuts) REPRISE_TRY(drop_generation(folder_, old));
  } else if (!cuts.empty() && cut <= cuts.back()) {
    return Error{
        fmt::format("the file journal is at cut {} and cannot begin {}", cuts.back(), cut)};
  }
  const Generation coming(folder_ + kComing);
  REPRISE_TRY(coming.create());
  if (Status saved = save_announced(folder_, cut, coming); !saved) {
    // The likely cause is a full disk, and the job needs the space back.
    (void)remove_tree(coming.folder());
    return saved;
  }
  REPRISE_TRY(move(coming.folder(), Generation::of(folder_, cut).folder()));
  return forget_announcements(folder_);
}

Status FileJournal::announce(uint64_t cut, const std::vector<OpenFile>& files) {
  if (files.empty()) return {};
  std::string records;
  for (const OpenFile& file : files) {
    records += file.append_only ? kAppendOnly : kAnyWrite;
    records += file.path;
    records += '\0';
  }
  const Fd list =
      REPRISE_TRY(open_file(fmt::format("{}{}/{}.{:x}", folder_, kAnnouncements, cut, random_u64()),
                            O_WRONLY | O_CREAT | O_EXCL));
  return write_all(list.get(), bytes_of(records));
}

Status FileJournal::undo_to(uint64_t cut) {
  std::vector<uint64_t> cuts = REPRISE_TRY(file_journal::list_cuts(folder_));
  std::erase_if(cuts, [&](uint64_t other) { return other < cut; });
  if (cuts.empty() || cuts.front() != cut) {
    return Error{fmt::format("the file journal in {} does not hold cut {}", folder_, cut),
                 "start again with --fresh"};
  }
  // All are read first, so that a broken journal is refused before any file is touched.
  std::vector<std::vector<file_journal::Entry>> generations;
  generations.reserve(cuts.size());
  for (const uint64_t later : cuts) {
    generations.push_back(REPRISE_TRY(Generation::of(folder_, later).entries()));
  }
  for (size_t i = cuts.size(); i-- > 0;) {
    REPRISE_TRY(undo_entries(generations[i]));
    // The entries of `cut` itself stay true of that cut, and cover the files open across it.
    if (i > 0) REPRISE_TRY(drop_generation(folder_, cuts[i]));
  }
  return forget_announcements(folder_);
}

Status FileJournal::forget_before(uint64_t cut) {
  const std::vector<uint64_t> cuts = REPRISE_TRY(file_journal::list_cuts(folder_));
  for (const uint64_t old : cuts) {
    // The application is writing to the newest.
    if (old < cut && old != cuts.back()) REPRISE_TRY(drop_generation(folder_, old));
  }
  return {};
}

}  // namespace reprise
