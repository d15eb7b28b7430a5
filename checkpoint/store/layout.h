// The names of the store's files, which docs/job-directory.md lists. Other names are left alone.
#pragma once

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
  [[nodiscard]] std::string path_of(RecordFile record) const;
  [[nodiscard]] std::string pack_path(uint64_t pack) const;

  // Makes the folders, without waiting for the disk.
  Status make_folders() const;
  // Makes the entries of one of the two folders durable, and the way to it.
  Status sync(const std::string& folder) const;

  // In order of id.
  [[nodiscard]] Result<std::vector<RecordFile>> records() const;
  [[nodiscard]] Result<std::vector<uint64_t>> ids(Record kind) const;
  [[nodiscard]] Result<std::vector<uint64_t>> packs() const;
  [[nodiscard]] Result<Bytes> read(RecordFile record) const;

 private:
  FileSystem* files_;
  std::string store_;
};

}  // namespace reprise
