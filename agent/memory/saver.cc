// Two threads make a save. The copier moves device chunks into the staging arena, which makes them
// safe, and never touches the disk. The writer checks and stores them, then the files, then syncs.

#include "agent/memory/saver.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <thread>

#include "agent/memory/staging_arena.h"
#include "checkpoint/store/pack.h"
#include "common/protocol/save_board.h"

namespace reprise {
namespace {

// Past the chunks that the job is about to write, the copier stays just ahead of the disk, and
// leaves the arena to waiters.
constexpr size_t kChunksAhead = 4;
constexpr size_t kStreams = 4;
constexpr auto kLongestResume = std::chrono::seconds(2);
constexpr auto kLongestSleep = std::chrono::seconds(1);

// A process image gains and loses pages, which would move every later chunk of a fixed size. So a
// chunk ends before a page that its own first bytes pick out, about one in 128.
ByteView first_chunk_of(ByteView bytes) {
  constexpr size_t kPageBytes = 4096;
  constexpr size_t kLeastBytes = 16 * kPageBytes;
  for (size_t end = kLeastBytes; end + kPageBytes <= bytes.size(); end += kPageBytes) {
    if (digest_of(bytes.subspan(end, 128)).low % 128 == 1) return bytes.first(end);
  }
  return bytes;
}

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
        packs_({files, request_.store}, request_.cut, request_.rank, request_.local),
        elsewhere_(request_.elsewhere.begin(), request_.elsewhere.end()) {}

  ~Work() {
    if (!writer_.joinable()) return;
    fail(Error{"the save was cancelled"});
    writer_.join();
  }

  Status start();
  [[nodiscard]] int board_fd() const { return board_.fd(); }
  [[nodiscard]] int done_fd() const { return done_.get(); }
  [[nodiscard]] msg::Transfer progress() const { return {done_bytes_, total_bytes_}; }
  void note_resumed() {
    const std::lock_guard lock(mutex_);
    resuming_ = false;
    changed_.notify_all();
  }
  Result<msg::RankImage> result();

 private:
  void fail(Error error);
  Status status();
  void run();

  void choose_chunks();
  void order_chunks();

  Status copy_chunks();
  [[nodiscard]] std::vector<size_t> next_batch(std::optional<size_t> wanted);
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
  const ChunkHashes elsewhere_;
  std::vector<const DeviceChunk*> to_store_;  // As the board numbers them.
  std::deque<size_t> soon_written_;           // Of those.
  size_t first_unsafe_ = 0;
  std::vector<bool> regenerated_;  // For each chunk of the table.
  uint64_t total_bytes_ = 0;
  std::atomic<uint64_t> done_bytes_ = 0;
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
  bool resuming_ = request_.job_resumes;
  std::optional<Error> error_;
};

void Saver::Work::choose_chunks() {
  msg::SavedBytes& saved = image_.saved;
  ChunkHashes planned;
  for (const DeviceChunk& chunk : request_.table.chunks) {
    const bool held = packs_.find(chunk.hash) != nullptr;
    regenerated_.push_back(!held && chunk.regenerable);
    saved.device_allocated += chunk.size_bytes;
    if (regenerated_.back()) {
      saved.device_regenerable += chunk.size_bytes;
    } else if (!held && elsewhere_.contains(chunk.hash)) {
      saved.device_shared += chunk.size_bytes;
    } else if (held || !planned.insert(chunk.hash).second) {
      saved.device_unchanged += chunk.size_bytes;
    } else {
      saved.device_stored += chunk.size_bytes;
      to_store_.push_back(&chunk);
    }
  }
  total_bytes_ = saved.device_stored;
  std::error_code error;  // The writer meets it again.
  for (const auto& file : std::filesystem::directory_iterator(request_.folder, error))
    total_bytes_ += file.is_regular_file(error) ? file.file_size(error) : 0;
}

void Saver::Work::order_chunks() {
  std::vector<bool> listed(to_store_.size());
  for (const DeviceRange& range : request_.next_written) {
    auto next = std::ranges::partition_point(to_store_, [&](const DeviceChunk* chunk) {
      return chunk->address + chunk->size_bytes <= range.begin;
    });
    for (; next != to_store_.end() && (*next)->address < range.end; ++next) {
      const size_t index = next - to_store_.begin();
      if (!listed[index]) soon_written_.push_back(index);
      listed[index] = true;
    }
  }
}

Status Saver::Work::start() {
  packs_.reuse(request_.base);
  choose_chunks();
  order_chunks();
  std::vector<DeviceRange> ranges;
  ranges.reserve(to_store_.size());
  for (const DeviceChunk* chunk : to_store_)
    ranges.push_back({chunk->address, chunk->address + chunk->size_bytes});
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

std::vector<size_t> Saver::Work::next_batch(std::optional<size_t> wanted) {
  std::vector<size_t> batch;
  if (wanted) {
    // An operation that waits for one chunk mostly waits for the next ones too.
    for (size_t index = *wanted; index < std::min(*wanted + kStreams, to_store_.size()); ++index) {
      if (!board_.is_safe(index)) batch.push_back(index);
    }
    return batch;
  }
  while (!soon_written_.empty() && board_.is_safe(soon_written_.front())) soon_written_.pop_front();
  for (size_t i = 0; i < std::min(kStreams, soon_written_.size()); ++i) {
    if (!board_.is_safe(soon_written_[i])) batch.push_back(soon_written_[i]);
  }
  if (!batch.empty() || staged_count() >= kChunksAhead) return batch;
  while (board_.is_safe(first_unsafe_)) ++first_unsafe_;
  return {first_unsafe_};
}

Status Saver::Work::copy_chunks() {
  for (size_t left = to_store_.size(); left > 0;) {
    const uint32_t bell = board_.bell();
    if (board_.finished()) return Error{"the application gave up waiting for the save"};
    const std::optional<size_t> wanted = board_.next_wanted();
    const std::vector<size_t> batch = next_batch(wanted);
    std::vector<DeviceMemory::Copy> copies;
    for (const size_t index : batch) {
      std::byte* space = REPRISE_TRY(arena_->take(to_store_[index]->size_bytes));
      if (space == nullptr) break;
      copies.push_back({to_store_[index], space});
    }
    set_urgent(wanted && !copies.empty());
    if (copies.empty()) {
      board_.sleep(bell, kLongestSleep);
      continue;
    }
    REPRISE_TRY(memory_.copy_out(copies));
    for (size_t i = 0; i < copies.size(); ++i) board_.mark_safe(batch[i]);
    left -= copies.size();
    const std::lock_guard lock(mutex_);
    for (const auto& [chunk, space] : copies)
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
    image_.saved.packed += bytes_on_disk(REPRISE_TRY(packs_.add(chunk->hash, bytes)));
    done_bytes_ += bytes.size();
    arena_->give_back_oldest();
    board_.ring();
  }
  return {};
}

Status Saver::Work::write_files() {
  {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kLongestResume, [&] { return error_ || !resuming_; });
  }
  if (access(request_.folder.c_str(), R_OK) != 0)
    return errno_error("cannot read " + request_.folder);
  for (const std::string& name : REPRISE_TRY(real_file_system().list(request_.folder))) {
    REPRISE_TRY(write_file(name));
  }
  if (request_.identify_code) image_.code = request_.identify_code();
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
  for (uint64_t offset = 0; offset < size_bytes;) {
    REPRISE_TRY(status());
    const size_t known_bytes = buffer.size();
    buffer.resize(std::min<uint64_t>(kChunkBytes, size_bytes - offset));
    REPRISE_TRY(file->read_at(offset + known_bytes, std::span(buffer).subspan(known_bytes)));
    const ByteView chunk = first_chunk_of(buffer);
    const msg::ChunkHash hash = hash_chunk(chunk);
    const msg::ChunkRef* held = packs_.find(hash);
    stored.chunks.push_back(held ? *held : REPRISE_TRY(packs_.add(hash, chunk)));
    if (!held) {
      image_.saved.host_stored += chunk.size();
      image_.saved.packed += bytes_on_disk(stored.chunks.back());
    }
    offset += chunk.size();
    done_bytes_ += chunk.size();
    buffer.erase(buffer.begin(), buffer.begin() + chunk.size());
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
      const bool regenerated = regenerated_[chunk - table.chunks.begin()];
      const msg::ChunkRef* held = regenerated ? nullptr : packs_.find(chunk->hash);
      stored.chunks.push_back(held ? *held
                                   : msg::ChunkRef{.hash = chunk->hash,
                                                   .size_bytes = chunk->size_bytes,
                                                   .regenerable = regenerated});
    }
    image_.allocations.push_back(std::move(stored));
  }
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
void Saver::note_resumed() const { work_->note_resumed(); }
msg::Transfer Saver::progress() const { return work_->progress(); }
Result<msg::RankImage> Saver::result() { return work_->result(); }

}  // namespace reprise
