#include "checkpoint/process/file_journal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <sstream>

#include "checkpoint/process/file_records.h"
#include "checkpoint/process/file_undo.h"
#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/random.h"

namespace reprise {
namespace {

using file_journal::Generation;

// Holds a file CUT.RANDOM from each announcer: for each open file a letter, its inode number, its
// absolute path and a NUL.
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
        uint64_t inode = 0;
        const std::string path =
            std::from_chars(&record[1], record.data() + record.size(), inode).ptr;
        if (struct stat info{}; lstat(path.c_str(), &info) != 0 || info.st_ino != inode) {
          return Error{path + " was renamed or removed while a frozen rank had it open"};
        }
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
    REPRISE_TRY(remove_tree(folder_ + file_journal::kRestoring));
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
    records += std::to_string(file.inode) + file.path;
    records += '\0';
  }
  const Fd list =
      REPRISE_TRY(open_file(fmt::format("{}{}/{}.{:x}", folder_, kAnnouncements, cut, random_u64()),
                            O_WRONLY | O_CREAT | O_EXCL));
  return write_all(list.get(), bytes_of(records));
}

Status FileJournal::undo_to(uint64_t cut) {
  std::vector<uint64_t> cuts = REPRISE_TRY(file_journal::list_cuts(folder_));
  std::ranges::reverse(cuts);
  const size_t last = std::ranges::find(cuts, cut) - cuts.begin();
  if (last == cuts.size()) {
    return Error{fmt::format("the file journal in {} does not hold cut {}", folder_, cut),
                 "start again with --fresh"};
  }
  std::vector<Generation> generations;
  generations.reserve(cuts.size());
  for (const uint64_t other : cuts) generations.push_back(Generation::of(folder_, other));
  // All are read first, so that a broken journal is refused before any file is touched.
  std::vector<std::vector<file_journal::Entry>> entries(last + 1);
  for (size_t i = 0; i <= last; ++i) entries[i] = REPRISE_TRY(generations[i].entries());

  REPRISE_TRY(remove_tree(folder_ + file_journal::kRestoring));
  DisplacedFiles displaced(folder_);
  Status undone;
  for (size_t i = 0; i <= last && undone; ++i) {
    undone = undo_entries(
        {generations[i], std::span(generations).subspan(i + 1), i == last, displaced}, entries[i]);
    // The entries of `cut` itself stay true of that cut, and cover the files open across it.
    if (undone && i < last) undone = drop_generation(folder_, cuts[i]);
  }
  for (const std::string& note : displaced.notes()) say("{}", note);
  return undone ? forget_announcements(folder_) : undone;
}

Status FileJournal::begin_restore(uint32_t ranks) {
  if (ranks < 2) return {};
  const std::string restoring = folder_ + file_journal::kRestoring;
  REPRISE_TRY(make_directories(restoring));
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    REPRISE_TRY(open_file(fmt::format("{}/{}", restoring, rank), O_WRONLY | O_CREAT));
  }
  return {};
}

Status FileJournal::end_restore(uint32_t rank) {
  const std::string restoring = folder_ + file_journal::kRestoring;
  REPRISE_TRY(remove_tree(fmt::format("{}/{}", restoring, rank)));
  rmdir(restoring.c_str());  // It works for the last rank.
  return {};
}

Status FileJournal::adapt_image(uint64_t cut, const std::string& image_dir) const {
  const Generation generation = Generation::of(folder_, cut);
  return forget_file_sizes(image_dir, [&](const std::string& path) {
    return generation.has_whole(path) || generation.has_length(path);
  });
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
