#include "checkpoint/catalog/catalog.h"

#include <fmt/core.h>
#include <rocksdb/db.h>
#include <rocksdb/env.h>
#include <sys/stat.h>

#include <deque>
#include <map>
#include <nlohmann/json.hpp>

#include "checkpoint/catalog/event_log.h"
#include "checkpoint/catalog/forgiving_env.h"
#include "checkpoint/store/envelope.h"
#include "checkpoint/store/store.h"
#include "common/base/files.h"
#include "common/base/function_ref.h"
#include "common/protocol/job_paths.h"
#include "common/protocol/machines/progress_ledger.h"

namespace reprise {
namespace {

using Json = nlohmann::ordered_json;

// Keys sort as their numbers do. An event's number is its offset in the log.
constexpr std::string_view kEvents = "event/";
constexpr std::string_view kManifests = "manifest/";
constexpr size_t kRecentEvents = 10;

std::string key_of(std::string_view table, uint64_t number) {
  return fmt::format("{}{:020}", table, number);
}

Status checked(const rocksdb::Status& status) {
  if (!status.ok()) return Error{"the catalog: " + status.ToString()};
  return {};
}

uint64_t number_in(const rocksdb::Slice& key, std::string_view table) {
  return std::strtoull(key.ToString().c_str() + table.size(), nullptr, 10);
}

// In order of their numbers.
Status visit_rows(rocksdb::DB& db, std::string_view table,
                  FunctionRef<void(uint64_t, std::string_view)> visit) {
  const std::unique_ptr<rocksdb::Iterator> row(db.NewIterator({}));
  for (row->Seek(table); row->Valid() && row->key().starts_with(table); row->Next())
    visit(number_in(row->key(), table), row->value().ToStringView());
  return checked(row->status());
}

Json row_of(uint64_t id, const Result<msg::Manifest>& manifest) {
  if (!manifest) return {{"checkpoint", id}, {"damage", manifest.error().cause}};
  msg::LaunchCounts launches;
  msg::SavedBytes saved;
  for (const msg::RankImage& image : manifest->ranks) {
    add(launches, image.launches);
    add(saved, image.saved);
  }
  return {{"checkpoint", id},
          {"epoch", manifest->epoch},
          {"time", static_cast<double>(manifest->created_unix_nanoseconds) / 1e9},
          {"ranks", manifest->ranks.size()},
          {"launches", launches.total},
          {"device_allocated", saved.device_allocated},
          {"device_stored", saved.device_stored},
          {"device_unchanged", saved.device_unchanged},
          {"device_shared", saved.device_shared},
          {"device_regenerable", saved.device_regenerable},
          {"packed", saved.packed != 0 ? saved.packed : saved.device_stored + saved.host_stored},
          {"tier", name_of(manifest->tier)},
          {"host_image", saved.host_image},
          {"host_stored", saved.host_stored},
          {"stall_seconds", static_cast<double>(manifest->stall_nanoseconds) / 1e9}};
}

// Changes whenever the file does, so a row that begins with it is known to be current.
std::string version_of(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return "\n";
  return fmt::format("{} {} {} {}.{}\n", kStoreFormat, info.st_ino, info.st_size,
                     info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
}

}  // namespace

Catalog::Catalog(std::string job_directory, bool on_disk)
    : directory_(std::move(job_directory)),
      on_disk_(on_disk),
      disk_(std::make_unique<ForgivingEnv>()) {}

Catalog::~Catalog() = default;

Status Catalog::open() {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.OptimizeForSmallDb();  // New rows are held in memory until they come to 2 MiB.
  options.allow_fallocate = false;
  options.env = disk_.get();
  options.max_file_opening_threads = 1;
  const std::string path = JobPaths(directory_).catalog();
  rocksdb::DB* db = nullptr;
  // RocksDB would let others into a folder that it made.
  const auto opens = [&] {
    return make_directories(path) && rocksdb::DB::Open(options, path, &db).ok();
  };
  if (on_disk_ && !opens()) {
    // DestroyDB takes the index's lock, so it leaves one that is in use alone.
    on_disk_ = rocksdb::DestroyDB(path, options).ok() && opens();
  }
  if (!on_disk_) {
    memory_.reset(rocksdb::NewMemEnv(rocksdb::Env::Default()));
    options.env = memory_.get();
    REPRISE_TRY(checked(rocksdb::DB::Open(options, "/catalog", &db)));
  }
  db_.reset(db);
  return {};
}

Status Catalog::refresh() {
  if (index()) return {};
  db_.reset();
  rocksdb::Options options;
  options.env = disk_.get();
  on_disk_ = on_disk_ && rocksdb::DestroyDB(JobPaths(directory_).catalog(), options).ok() &&
             !disk_->has_failed();
  if (index()) return {};
  db_.reset();
  on_disk_ = false;
  return index();
}

Status Catalog::index() {
  if (!db_) REPRISE_TRY(open());
  REPRISE_TRY(index_events());
  REPRISE_TRY(index_manifests());
  if (on_disk_ && disk_->has_failed()) return Error{"the catalog cannot be written"};
  return {};
}

// It reads on from the last event that it has, so a commit costs the same however long the log is.
Status Catalog::index_events() {
  const std::unique_ptr<rocksdb::Iterator> last(db_->NewIterator({}));
  last->SeekForPrev(key_of(kEvents, UINT64_MAX));
  REPRISE_TRY(checked(last->status()));
  const bool has_any = last->Valid() && last->key().starts_with(kEvents);
  const uint64_t from = has_any ? number_in(last->key(), kEvents) : 0;
  const std::string lines = REPRISE_TRY(read_event_lines(directory_, from));
  std::string_view rest = lines;
  if (has_any && take_line(rest) != last->value().ToStringView())
    return Error{"the catalog is stale"};
  rocksdb::WriteBatch batch;
  while (!rest.empty()) {
    const std::string key = key_of(kEvents, from + lines.size() - rest.size());
    const std::string_view line = take_line(rest);
    if (parse_event(line)) REPRISE_TRY(checked(batch.Put(key, line)));
  }
  return checked(db_->Write({}, &batch));
}

Status Catalog::index_manifests() {
  const Store store(JobPaths(directory_).store());
  const StoreLayout layout(real_file_system(), JobPaths(directory_).store());
  std::map<uint64_t, std::string> indexed;
  REPRISE_TRY(visit_rows(*db_, kManifests,
                         [&](uint64_t id, std::string_view row) { indexed.emplace(id, row); }));
  const std::vector<uint64_t> listed = REPRISE_TRY(store.list());
  rocksdb::WriteBatch batch;
  for (const uint64_t id : listed) {
    const std::string version = version_of(layout.path_of({id, Record::kPublished}));
    const auto row = indexed.extract(id);
    if (row && row.mapped().starts_with(version)) continue;
    const std::string json =
        row_of(id, store.read(id)).dump(-1, ' ', false, Json::error_handler_t::replace);
    REPRISE_TRY(checked(batch.Put(key_of(kManifests, id), version + json)));
  }
  for (const auto& [id, row] : indexed) REPRISE_TRY(checked(batch.Delete(key_of(kManifests, id))));
  return checked(db_->Write({}, &batch));
}

Result<std::string> Catalog::describe() {
  REPRISE_TRY(refresh());
  JobHistory history;
  std::deque<std::string> latest;
  REPRISE_TRY(visit_rows(*db_, kEvents, [&](uint64_t /*offset*/, std::string_view line) {
    if (const auto event = parse_event(line)) history.apply(*event);
    if (latest.size() == kRecentEvents) latest.pop_front();
    latest.emplace_back(line);
  }));
  Json recent = Json::array();
  for (const std::string& line : latest) recent.push_back(Json::parse(line));
  Json checkpoints = Json::array();
  REPRISE_TRY(visit_rows(*db_, kManifests, [&](uint64_t /*id*/, std::string_view row) {
    checkpoints.push_back(Json::parse(row.substr(row.find('\n'))));
  }));
  return Json{{"state", state_of(history)},
              {"last_end", history.end ? Json::parse(format_event(*history.end)) : Json()},
              {"summary", Json::parse(format_summary(history))},
              {"checkpoints", checkpoints},
              {"recent_events", recent}}
      .dump();
}

}  // namespace reprise
