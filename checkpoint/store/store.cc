#include "checkpoint/store/store.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/store/envelope.h"
#include "checkpoint/store/host_files.h"
#include "checkpoint/store/pack.h"
#include "common/protocol/anchor.h"

namespace reprise {
namespace {

Status check_publishable(const StoreLayout& layout, const msg::Manifest& manifest) {
  if (manifest.checkpoint == 0) return Error{"ids begin at 1"};
  for (const RecordFile record : REPRISE_TRY(layout.records())) {
    if (record.id == manifest.checkpoint &&
        (record.kind == Record::kPublished || record.kind == Record::kSetAside)) {
      return Error{layout.path_of(record) + " exists"};
    }
  }
  for (const msg::ChunkRef& chunk : chunks_by_pack(manifest.ranks)) {
    // collect relies on this for a manifest that it cannot read.
    if (PackId::of(chunk.pack).cut > manifest.checkpoint)
      return Error{"it names a pack of a later checkpoint, " + layout.pack_path(chunk.pack)};
  }
  return {};
}

Status write_afresh(FileSystem& files, const std::string& path, ByteView bytes) {
  REPRISE_TRY(files.remove(path));
  const std::unique_ptr<File> file = REPRISE_TRY(files.create(path));
  REPRISE_TRY(file->append(bytes));
  return file->sync();
}

}  // namespace

bool is_anchor(const msg::Manifest& manifest) { return is_anchor(manifest.tier, manifest.ranks); }

Store::Store(std::string path, HostFiles* hosts)
    : layout_(hosts != nullptr ? *hosts : real_file_system(), std::move(path)), hosts_(hosts) {}

Status Store::check_present(const msg::Manifest& manifest) const {
  return PackReader(layout_).check_present(chunks_by_pack(manifest.ranks));
}

Status Store::publish(const msg::Manifest& manifest) const {
  const uint64_t id = manifest.checkpoint;
  Status fit = check_publishable(layout_, manifest);
  if (fit) fit = check_present(manifest);
  if (!fit) return fit.error().within(fmt::format("cannot commit checkpoint {}", id));
  REPRISE_TRY(layout_.make_folders());
  REPRISE_TRY(write_afresh(layout_.files(), layout_.path_of({id, Record::kDraft}),
                           seal(msg::encode(manifest))));
  Status status = move(id, Record::kDraft, Record::kPublished);
  // The caller will take it as abandoned. If this fails too, what stays listed is at least whole.
  if (!status) (void)move(id, Record::kPublished, Record::kDraft);
  return status;
}

Status Store::move(uint64_t id, Record from, Record to) const {
  REPRISE_TRY(layout_.files().rename(layout_.path_of({id, from}), layout_.path_of({id, to})));
  return layout_.sync(layout_.manifest_folder());
}

Result<std::vector<uint64_t>> Store::list() const { return layout_.ids(Record::kPublished); }

Result<msg::Manifest> Store::read(uint64_t id) const { return read({id, Record::kPublished}); }

Result<msg::Manifest> Store::read(RecordFile record) const {
  const Bytes sealed = REPRISE_TRY(layout_.read(record));
  Result<msg::Manifest> manifest = decode_sealed<msg::Manifest>(sealed);
  if (manifest && manifest->tier > msg::Tier::kLocal) manifest = Error{"damaged: it has no tier"};
  if (manifest && manifest->checkpoint != record.id) {
    manifest = Error{fmt::format("damaged: it describes checkpoint {}", manifest->checkpoint)};
  }
  if (!manifest) return manifest.error().within(layout_.path_of(record));
  return manifest;
}

Status Store::set_aside(uint64_t id) const {
  return move(id, Record::kPublished, Record::kSetAside);
}

Result<uint64_t> Store::highest_id() const {
  uint64_t highest = 0;
  for (const RecordFile record : REPRISE_TRY(layout_.records())) {
    highest = std::max(highest, record.id);
  }
  for (const auto& [pack, copies] : REPRISE_TRY(layout_.packs())) {
    highest = std::max(highest, PackId::of(pack).cut);
  }
  return highest;
}

Status Store::reserve(uint64_t id) const {
  const std::vector<uint64_t> reserved = REPRISE_TRY(layout_.ids(Record::kReserved));
  const std::string marker = layout_.path_of({id, Record::kReserved});
  if (reserved.empty()) {
    REPRISE_TRY(layout_.make_folders());
    REPRISE_TRY(layout_.files().create(marker));
  } else if (reserved.back() < id) {
    REPRISE_TRY(
        layout_.files().rename(layout_.path_of({reserved.back(), Record::kReserved}), marker));
  }
  return layout_.sync(layout_.manifest_folder());
}

}  // namespace reprise
