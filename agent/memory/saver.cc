// Two threads make a save. The copier moves device chunks into the staging arena, which makes them
// safe, and never touches the disk. The writer checks and stores them, then the files, then syncs.

#include "agent/memory/saver.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <thread>
#include <unordered_set>

#include "agent/memory/staging_arena.h"
#include "checkpoint/store/pack.h"
#include "common/protocol/save_board.h"

namespace reprise {
namespace {

// With nobody waiting, the copier stays just ahead of the disk, and leaves the arena to waiters.
constexpr size_t kChunksAhead = 4;
constexpr auto kLongestSleep = std::chrono::seconds(1);

struct Staged {
  const DeviceChunk* chunk;
  ByteView bytes;
};

}  // namespace

class Saver::Work {
 public:
  Work(DeviceMemory& memory, SaveRequest request, FileSystem& files)
      : memory_(memory),
        request_(std::move(request)),
        packs_({files, request_.store}, request_.cut, request_.rank) {}

  ~Work() {
    if (!writer_.joinable()) return;
    fail(Error{"the save was cancelled"});
    writer_.join();
  }

  Status start();
  [[nodiscard]] int board_fd() const { return board_.fd(); }
  [[nodiscard]] int done_fd() const { return done_.get(); }
  Result<msg::RankImage> result();

 private:
  void fail(Error error);
  Status status();
  void run();

  Status copy_chunks();
  [[nodiscard]] size_t staged_count();
  void set_urgent(bool urgent);

  Result<Staged> next_staged();
  Status write_chunks();
  Status write_files();
  Status write_file(const std::string& name);
  void describe_device_memory();

  DeviceMemory& memory_;
  const SaveRequest request_;
  PackWriter packs_;
  std::vector<const DeviceChunk*> to_store_;  // As the board numbers them.
  StagingArena* arena_ = nullptr;
  SaveBoard board_;
  Fd done_;
  msg::RankImage image_;
  std::thread writer_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::deque<Staged> staged_;
  // The job waits for the copier, which has room. The writer then leaves it the cores and the bus.
  bool urgent_ = false;
  std::optional<Error> error_;
};

Status Saver::Work::start() {
  packs_.reuse(request_.base);
  std::unordered_set<msg::ChunkHash, ChunkHashHasher> planned;
  std::vector<DeviceRange> ranges;
  for (const DeviceChunk& chunk : request_.table.chunks) {
    if (packs_.find(chunk.hash) || !planned.insert(chunk.hash).second) continue;
    to_store_.push_back(&chunk);
    ranges.push_back({chunk.address, chunk.address + chunk.size_bytes});
  }
  if (!to_store_.empty()) arena_ = &memory_.staging();
  board_ = REPRISE_TRY(SaveBoard::create(ranges));
  done_.reset(eventfd(0, EFD_CLOEXEC));
  if (!done_) return errno_error("cannot make an eventfd");
  writer_ = std::thread([this] { run(); });
  return {};
}

void Saver::Work::fail(Error error) {
  {
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = std::move(error);
  }
  changed_.notify_all();
  board_.finish();
}

Status Saver::Work::status() {
  const std::lock_guard lock(mutex_);
  if (error_) return *error_;
  return {};
}

void Saver::Work::run() {
  std::thread copier([this] {
    if (const Status copied = copy_chunks(); !copied) fail(copied.error());
  });
  Status written = write_chunks();
  if (!written) fail(written.error());
  copier.join();
  if (arena_) arena_->give_back_all();
  if (written) written = write_files();
  if (written) written = packs_.finish();
  if (written) {
    describe_device_memory();
  } else {
    fail(written.error());
  }
  eventfd_write(done_.get(), 1);
}

Result<msg::RankImage> Saver::Work::result() {
  if (writer_.joinable()) writer_.join();
  REPRISE_TRY(status());
  return image_;
}

size_t Saver::Work::staged_count() {
  const std::lock_guard lock(mutex_);
  return staged_.size();
}

Status Saver::Work::copy_chunks() {
  size_t in_order = 0;
  for (size_t left = to_store_.size(); left > 0;) {
    const uint32_t bell = board_.bell();
    if (board_.finished()) return Error{"the application gave up waiting for the save"};
    std::optional<size_t> next = board_.next_wanted();
    const bool wanted = next.has_value();
    if (!next && staged_count() < kChunksAhead) {
      while (board_.is_safe(in_order)) ++in_order;
      next = in_order;
    }
    std::byte* space = next ? REPRISE_TRY(arena_->take(to_store_[*next]->size_bytes)) : nullptr;
    set_urgent(wanted && space != nullptr);
    if (!space) {
      board_.sleep(bell, kLongestSleep);
      continue;
    }
    const DeviceChunk* chunk = to_store_[*next];
    REPRISE_TRY(memory_.copy_out(*chunk, space));
    board_.mark_safe(*next);
    --left;
    const std::lock_guard lock(mutex_);
    staged_.push_back({chunk, {space, chunk->size_bytes}});
    if (!urgent_) changed_.notify_all();
  }
  board_.finish();
  set_urgent(false);
  return {};
}

void Saver::Work::set_urgent(bool urgent) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(urgent_, urgent) && !urgent) changed_.notify_all();
}

Result<Staged> Saver::Work::next_staged() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, SaveBoard::kPatience,
                         [&] { return error_ || (!urgent_ && !staged_.empty()); }) &&
      staged_.empty()) {
    return Error{"a copy from the device does not end", "check the device's health"};
  }
  if (error_) return *error_;
  const Staged staged = staged_.front();
  staged_.pop_front();
  return staged;
}

Status Saver::Work::write_chunks() {
  for (size_t i = 0; i < to_store_.size(); ++i) {
    const auto [chunk, bytes] = REPRISE_TRY(next_staged());
    if (hash_chunk(bytes) != chunk->hash) {
      return Error{fmt::format("device memory at {:#x} changed between the cut and its save",
                               raw(chunk->address))};
    }
    REPRISE_TRY(packs_.add(chunk->hash, bytes));
    image_.saved.device_stored += bytes.size();
    arena_->give_back_oldest();
    board_.ring();
  }
  return {};
}

Status Saver::Work::write_files() {
  if (access(request_.folder.c_str(), R_OK) != 0)
    return errno_error("cannot read " + request_.folder);
  for (const std::string& name : REPRISE_TRY(real_file_system().list(request_.folder))) {
    REPRISE_TRY(write_file(name));
  }
  return status();
}

Status Saver::Work::write_file(const std::string& name) {
  const std::string path = request_.folder + "/" + name;
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0) return errno_error("cannot read " + path);
  if (!S_ISREG(info.st_mode)) return Error{"cannot save " + path + ": it is not a regular file"};
  const std::unique_ptr<File> file = REPRISE_TRY(real_file_system().open(path));
  const auto size_bytes = static_cast<uint64_t>(info.st_size);
  Bytes buffer;
  msg::StoredFile stored{.name = name};
  for (uint64_t offset = 0; offset < size_bytes; offset += buffer.size()) {
    REPRISE_TRY(status());
    buffer.resize(std::min<uint64_t>(kChunkBytes, size_bytes - offset));
    REPRISE_TRY(file->read_at(offset, buffer));
    const msg::ChunkHash hash = hash_chunk(buffer);
    const msg::ChunkRef* held = packs_.find(hash);
    stored.chunks.push_back(held ? *held : REPRISE_TRY(packs_.add(hash, buffer)));
    if (!held) image_.saved.host_stored += buffer.size();
  }
  image_.saved.host_image += size_bytes;
  image_.files.push_back(std::move(stored));
  return real_file_system().remove(path);
}

void Saver::Work::describe_device_memory() {
  const ChunkTable& table = request_.table;
  image_.slabs = table.slabs;
  auto chunk = table.chunks.begin();
  for (const msg::Allocation& allocation : table.allocations) {
    msg::StoredAllocation stored{.allocation = allocation};
    for (uint64_t done = 0; done < allocation.size_bytes; done += chunk++->size_bytes) {
      REPRISE_CHECK(chunk != table.chunks.end());
      stored.chunks.push_back(*packs_.find(chunk->hash));
    }
    image_.saved.device_allocated += allocation.size_bytes;
    image_.allocations.push_back(std::move(stored));
  }
  image_.saved.device_unchanged = image_.saved.device_allocated - image_.saved.device_stored;
}

Result<std::unique_ptr<Saver>> Saver::start(DeviceMemory& memory, SaveRequest request,
                                            FileSystem& files) {
  auto work = std::make_unique<Work>(memory, std::move(request), files);
  REPRISE_TRY(work->start());
  return std::unique_ptr<Saver>(new Saver(std::move(work)));
}

Saver::Saver(std::unique_ptr<Work> work) : work_(std::move(work)) {}
Saver::~Saver() = default;

int Saver::board_fd() const { return work_->board_fd(); }
int Saver::done_fd() const { return work_->done_fd(); }
Result<msg::RankImage> Saver::result() { return work_->result(); }

}  // namespace reprise
