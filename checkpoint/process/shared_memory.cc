#include "checkpoint/process/shared_memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "checkpoint/process/file_records.h"
#include "checkpoint/process/sharing.h"
#include "common/base/directory.h"
#include "common/base/file_journal_format.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/random.h"

namespace reprise {
namespace {

using shelf::Kind;

// Our own files in an image. The list has "KIND MODE SIZE NAME" and a NUL for each Item. The
// contents of the Nth are a file of their own, with each Extent followed by its bytes.
constexpr const char* kList = "/reprise-shelf.txt";
std::string contents_file(const std::string& image_dir, size_t item) {
  return fmt::format("{}/reprise-memory-{}.img", image_dir, item);
}

// Beside those of shelf::Kind, whose names are absolute: a file on the shelf itself.
constexpr char kShelved = 's';

struct Item {
  char kind = 0;
  mode_t mode = 0;
  off_t size_bytes = 0;
  std::string name;
};

struct Extent {
  off_t offset;
  off_t size_bytes;
};

// An arena may be far larger than what has been touched of it.
Status save_contents(const std::string& path, const std::string& copy) {
  const Fd from = REPRISE_TRY(open_file(path, O_RDONLY));
  const Fd to = REPRISE_TRY(open_file(copy, O_WRONLY | O_CREAT | O_EXCL));
  for (off_t end = 0, begin = 0; (begin = lseek(from.get(), end, SEEK_DATA)) >= 0;) {
    end = lseek(from.get(), begin, SEEK_HOLE);
    if (end < 0) break;
    const Extent extent{begin, end - begin};
    REPRISE_TRY(write_all(to.get(), std::as_bytes(std::span(&extent, 1))));
    REPRISE_TRY(file_journal::copy_bytes(from.get(), begin, extent.size_bytes, to.get()));
  }
  return errno == ENXIO ? Status() : errno_error("cannot read " + path);
}

Status load_contents(const std::string& copy, int to) {
  const Fd from = REPRISE_TRY(open_file(copy, O_RDONLY));
  for (uint64_t at = 0, end = REPRISE_TRY(size_of(from.get())); at < end;) {
    Extent extent{};
    REPRISE_TRY(read_exactly_at(from.get(), std::as_writable_bytes(std::span(&extent, 1)), at));
    if (lseek(to, extent.offset, SEEK_SET) < 0) return errno_error("cannot seek");
    at += sizeof(extent);
    REPRISE_TRY(file_journal::copy_bytes(from.get(), at, extent.size_bytes, to));
    at += extent.size_bytes;
  }
  return {};
}

// The ids of the frozen tree's processes, and of their groups.
Result<std::set<int>> ids_in_use(const std::string& proc_dir) {
  std::set<int> ids;
  for (const std::string& name : REPRISE_TRY(list_directory(proc_dir))) {
    const int pid = std::atoi(name.c_str());
    const Result<std::string> line =
        pid > 0 ? read_file(fmt::format("{}/{}/stat", proc_dir, pid)) : Error{};
    if (!line) continue;
    std::string state;
    int parent = 0;
    int group = 0;
    std::istringstream(line->substr(line->rfind(')') + 1)) >> state >> parent >> group;
    ids.insert({pid, group});
  }
  return ids;
}

// Of the shelf's own files, those that the image needs. Notes about the long dead are dropped.
Result<std::vector<std::string>> needed_files(const std::string& shelf, const std::string& proc_dir,
                                              const std::string& image_dir) {
  std::vector<std::string> names;
  for (const std::string& path : REPRISE_TRY(files_of_image(image_dir))) {
    if (path.starts_with(shelf + shelf::kRemoved)) names.push_back(path.substr(shelf.size()));
  }
  const std::set<int> ids = REPRISE_TRY(ids_in_use(proc_dir));
  for (const std::string& note : REPRISE_TRY(list_directory(shelf + shelf::kKills))) {
    std::string name = fmt::format("{}/{}", shelf::kKills, note);
    if (ids.contains(std::atoi(note.c_str()))) {
      names.push_back(std::move(name));
    } else {
      unlink((shelf + name).c_str());
    }
  }
  return names;
}

Status add_record(const std::string& folder, const struct stat& info, const Item& item) {
  const std::string link = fmt::format("{}/{}", folder, info.st_ino);
  if (symlink((item.kind + item.name).c_str(), link.c_str()) == 0) return {};
  return errno_error("cannot make " + link);
}

Status restore_folder(const std::string& shelf, const Item& item) {
  REPRISE_TRY(make_directories(item.name));
  struct stat info{};
  if (lstat(item.name.c_str(), &info) != 0) return errno_error("cannot examine " + item.name);
  if (info.st_uid != geteuid()) return Error{item.name + " is another user's", "have it removed"};
  return add_record(shelf + shelf::kFolders, info, item);
}

bool are_alike(const std::string& one, const std::string& other) {
  using Letters = std::istreambuf_iterator<char>;
  std::ifstream first(one);
  std::ifstream second(other);
  return first && second && std::equal(Letters(first), Letters(), Letters(second), Letters());
}

// What has the name may be the job's own from before a stop, or anybody's. False if it must stay.
bool make_way(const std::string& name, const std::string& draft) {
  struct stat info{};
  if (lstat(name.c_str(), &info) != 0) return true;
  if (info.st_uid != geteuid() || !S_ISREG(info.st_mode) || shelf::is_held(name)) return false;
  if (are_alike(name, draft)) return true;
  const std::string aside = fmt::format("{}.displaced-{:x}", name, random_u64());
  if (rename(name.c_str(), aside.c_str()) != 0) return false;
  say("{} goes back to the checkpoint; what had that name is now {}", name, aside);
  return true;
}

Status restore_memory(const std::string& shelf, const Item& item, const std::string& contents) {
  const bool is_named = item.kind != kShelved;
  const std::string path = shelf + (is_named ? "/draft" : item.name);
  const Fd file = REPRISE_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  if (item.size_bytes > 0) REPRISE_TRY(load_contents(contents, file.get()));
  struct stat info{};
  if (ftruncate(file.get(), item.size_bytes) != 0 || fchmod(file.get(), item.mode) != 0 ||
      fstat(file.get(), &info) != 0) {
    return errno_error("cannot make " + path);
  }
  if (!is_named) return {};
  REPRISE_TRY(add_record(shelf + shelf::kMade, info, item));
  if (!make_way(item.name, path) || rename(path.c_str(), item.name.c_str()) != 0) {
    return Error{"another program has taken the name " + item.name,
                 "end the program that uses that name, which may be another copy of this job",
                 Error::Next::kMendSurroundings};
  }
  return {};
}

}  // namespace

Result<Shelf> Shelf::make() {
  Shelf made(REPRISE_TRY(Scratch::make_small()));
  for (const char* part :
       {shelf::kMade, shelf::kBorrowed, shelf::kFolders, shelf::kRemoved, shelf::kKills}) {
    REPRISE_TRY(make_directories(made.path() + part));
  }
  return made;
}

std::string Shelf::path() const { return home() + shelf::kName; }

Status Shelf::save(const std::string& tree_root, const std::string& image_dir) const {
  std::string list;
  size_t count = 0;
  std::vector<shelf::Record> memory = shelf::records_in(path() + shelf::kMade);
  for (const std::string& name :
       REPRISE_TRY(needed_files(path(), tree_root + "/proc", image_dir))) {
    shelf::Record& file = memory.emplace_back("", Kind{kShelved}, path() + name);
    // CRIU has one that lost even this name.
    if (lstat(file.path.c_str(), &file.info) != 0) memory.pop_back();
  }
  REPRISE_TRY(check_sharing(tree_root, path(), memory));
  for (const auto& records : {memory, shelf::records_in(path() + shelf::kFolders)}) {
    for (const auto& [link, kind, file, info] : records) {
      if (kind != Kind::kFolder && info.st_size > 0) {
        REPRISE_TRY(save_contents(file, contents_file(image_dir, count)));
      }
      list += fmt::format("{} {} {} {}", static_cast<char>(kind), info.st_mode & ALLPERMS,
                          info.st_size, link.empty() ? file.substr(path().size()) : file);
      list += '\0';
      ++count;
    }
  }
  const Fd file = REPRISE_TRY(open_file(image_dir + kList, O_WRONLY | O_CREAT | O_EXCL));
  return write_all(file.get(), bytes_of(list));
}

Status Shelf::restore(const std::string& image_dir) const {
  if (access((image_dir + kList).c_str(), F_OK) != 0) return {};  // An older image has none.
  std::istringstream list(REPRISE_TRY(read_file(image_dir + kList)));
  size_t count = 0;
  for (Item item; list >> item.kind >> item.mode >> item.size_bytes >> std::ws &&
                  std::getline(list, item.name, '\0');
       ++count) {
    REPRISE_TRY(Kind{item.kind} == Kind::kFolder
                    ? restore_folder(path(), item)
                    : restore_memory(path(), item, contents_file(image_dir, count)));
  }
  const std::string mark = fmt::format("{}{}/", shelf::kName, shelf::kRemoved);
  return rename_files(image_dir, [&](const std::string& name) {
    const size_t at = name.starts_with(shelf::kMemory) ? name.find(mark) : std::string::npos;
    return at == std::string::npos ? name : home() + name.substr(at);
  });
}

std::vector<shelf::Record> Shelf::files() const {
  std::vector<shelf::Record> made = shelf::records_in(path() + shelf::kMade);
  std::erase_if(made, [](const shelf::Record& record) { return record.kind != Kind::kFile; });
  return made;
}

void take_back(const std::vector<shelf::Record>& files) {
  for (const shelf::Record& file : files) {
    struct stat now{};
    if (lstat(file.path.c_str(), &now) == 0 && now.st_ino == file.info.st_ino &&
        !shelf::is_held(file.path))
      unlink(file.path.c_str());
  }
}

}  // namespace reprise
