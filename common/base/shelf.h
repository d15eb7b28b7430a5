// The folder in /dev/shm where a rank's processes keep what the kernel would forget, or hide from a
// dump without root. It lives as long as their tree, and is part of its image.
//
//   made/INODE      a link that names shared memory which the rank made: its Kind, then its path
//   borrowed/INODE  the same for shared memory that it opened and did not make
//   folders/INODE   the same for a private folder that it made among the temporary files
//   removed/RANDOM  shared memory that it removed, until nothing holds that. Without root, CRIU
//                   reaches a mapped file only by its name
//   kills/          as in kill_notes.h
//
// A record may outlive what it names, and counts only while that path has that inode.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>
#include <vector>

namespace reprise::shelf {

inline constexpr std::string_view kMemory = "/dev/shm/";

// The shelf, in a Scratch. That is the working directory of the tree's init, so that its processes
// find it under one path wherever they are restored. Outside such a tree nothing has that path.
inline constexpr const char* kName = "/reprise-shelf";
inline constexpr const char* kOwn = "/proc/1/cwd/reprise-shelf";

inline constexpr const char* kMade = "/made";
inline constexpr const char* kBorrowed = "/borrowed";
inline constexpr const char* kFolders = "/folders";
inline constexpr const char* kRemoved = "/removed";
inline constexpr const char* kKills = "/kills";

enum class Kind : char {
  kObject = 'o',  // By shm_open or sem_open.
  kFile = 'f',    // By open or mkstemp, for reading and writing.
  kFolder = 'd',
};

struct Record {
  std::string link;
  Kind kind;
  std::string path;
  struct stat info;
};

// Those in `folder` that still count. The others are removed.
std::vector<Record> records_in(const std::string& folder);

// For a tree that has ended: removes the objects that `shelf` names, the dead sockets in the
// folders that it names, and such a folder if that empties it. Plain files may be results, and
// stay.
void release_names(const std::string& shelf);

// Whether any process has the file open, mapped or in a message. False where that cannot be told.
[[nodiscard]] bool is_held(const std::string& path);

}  // namespace reprise::shelf
