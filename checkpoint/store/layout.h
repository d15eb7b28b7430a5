// The names of the store's files, which docs/job-directory.md lists. Other names are left alone.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "checkpoint/store/file_system.h"

namespace reprise {

// A pack's name says which save wrote it, so no two saves can write the same one.
struct PackId {
  static constexpr int kRankBits = 20;
  static constexpr int kSequenceBits = 12;

  // The fields in one word, for ChunkRef::pack. Fails if one does not fit.
  [[nodiscard]] Result<uint64_t> word() const;
  static PackId of(uint64_t word);

  uint64_t cut = 0;
  uint64_t rank = 0;
  uint64_t sequence = 0;
};

// The files in manifests/, each named by a checkpoint's id.
enum class Record { kPublished, kSetAside, kDraft, kReserved };

struct RecordFile {
  uint64_t id = 0;
  Record kind = Record::kPublished;
};

class StoreLayout {
 public:
  StoreLayout(FileSystem& files, std::string store) : files_(&files), store_(std::move(store)) {}

  [[nodiscard]] FileSystem& files() const { return *files_; }
  [[nodiscard]] std::string manifest_folder() const { return store_ + "/manifests"; }
  [[nodiscard]] std::string pack_folder() const { return store_ + "/packs"; }
  // A link to the job's folder in node-local storage, if it has ever had any.
  [[nodiscard]] std::string local_link() const { return store_ + "/local"; }
  [[nodiscard]] std::string node_folder(uint64_t rank) const;
  [[nodiscard]] std::string path_of(RecordFile record) const;
  // In the job directory, or in that folder.
  [[nodiscard]] std::string pack_path(uint64_t pack) const {
    return pack_path(pack, pack_folder());
  }
  [[nodiscard]] static std::string pack_path(uint64_t pack, const std::string& folder);

  // Makes the folders in the job directory, without waiting for the disk.
  Status make_folders() const;
  // Makes the entries of one of the folders durable, and the way to it.
  Status sync(const std::string& folder) const;

  // In order of id.
  [[nodiscard]] Result<std::vector<RecordFile>> records() const;
  [[nodiscard]] Result<std::vector<uint64_t>> ids(Record kind) const;
  // The nodes' folders that can be reached, and then the job directory's.
  [[nodiscard]] std::vector<std::string> pack_folders() const;
  // The paths of each pack, in the order of those folders.
  using Copies = std::map<uint64_t, std::vector<std::string>>;
  [[nodiscard]] Result<Copies> packs() const;
  [[nodiscard]] Result<Bytes> read(RecordFile record) const;

 private:
  FileSystem* files_;
  std::string store_;
};

}  // namespace reprise
