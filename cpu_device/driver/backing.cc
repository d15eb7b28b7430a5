#include "cpu_device/driver/backing.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "cpu_device/driver/flawed.h"
#include "cpu_device/driver/limits.h"
#include "cpu_device/driver/state.h"

namespace reprise::cpu {
namespace {

// Follows the data in a memory file, to tell an importer what it is. The importer may be a restored
// process with an earlier release's library, so the layout is fixed.
struct Trailer {
  static constexpr uint64_t kMagic = 0x4d454d5645445043;
  uint64_t magic = kMagic;
  int64_t physical_device = 0;
  uint64_t visibility = flawed::visibility();
};
static_assert(sizeof(Trailer) == 24 && kGranuleBytes == 2 * kMiB);

constinit std::array<std::atomic<uint64_t>, kMaxDevices> used_bytes{};
constinit std::atomic<uint64_t> next_id{1};

// Maps `fd` shared, or private anonymous memory if it is -1. Null on failure.
std::byte* map(int fd, uint64_t size_bytes) {
  const int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* start = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (start == MAP_FAILED) return nullptr;
  // With small pages, faults cost more than the copy that causes them.
  if (size_bytes >= kGranuleBytes) madvise(start, size_bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(start);
}

std::byte* hide_from_children(std::byte* start, uint64_t size_bytes) {
  if (start != nullptr) madvise(start, size_bytes, MADV_DONTFORK);
  return start;
}

// A GPU maps memory whole, and its kernels take no fault on each page. Holes are left as they are.
void map_written_pages(int fd, std::byte* start, off_t size_bytes) {
  for (off_t from = lseek(fd, 0, SEEK_DATA); from >= 0 && from < size_bytes;) {
    const off_t to = std::min(lseek(fd, from, SEEK_HOLE), size_bytes);
    if (to <= from || madvise(start + from, to - from, MADV_POPULATE_READ) != 0) return;
    from = lseek(fd, to, SEEK_DATA);
  }
}

}  // namespace

uint64_t Backing::total_bytes() {
  const auto memory_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return memory_bytes / kGranuleBytes * kGranuleBytes;
}

uint64_t Backing::free_bytes(int device) {
  static const uint64_t total = total_bytes();
  return total - std::min(total, used_bytes.at(device).load());
}

std::shared_ptr<Backing> Backing::allocate(Kind kind, int device, uint64_t size_bytes) {
  if (size_bytes > free_bytes(device)) return nullptr;
  auto backing = std::make_shared<Backing>(kind, device, nullptr, size_bytes);
  backing->start_ = backing->map_new();
  if (backing->start_ == nullptr) return nullptr;
  if (kind == Kind::kPinned) madvise(backing->start_, size_bytes, MADV_POPULATE_WRITE);
  return backing;
}

std::shared_ptr<Backing> Backing::import(int fd) {
  const Result<uint64_t> file_bytes = size_of(fd);
  if (!file_bytes || *file_bytes % kGranuleBytes != sizeof(Trailer)) return nullptr;
  const uint64_t size_bytes = *file_bytes - sizeof(Trailer);
  Trailer trailer;
  if (!read_exactly_at(fd, std::as_writable_bytes(std::span(&trailer, 1)), size_bytes) ||
      trailer.magic != Trailer::kMagic || trailer.visibility != flawed::visibility()) {
    return nullptr;
  }
  const std::vector<int>& visible = driver().physical_devices;
  const auto device = std::ranges::find(visible, trailer.physical_device);
  if (device == visible.end()) return nullptr;
  std::byte* start = hide_from_children(map(fd, size_bytes), size_bytes);
  if (start == nullptr) return nullptr;
  if (has(Flaw::kPrivateImports) && flawed::has_restored()) {
    REPRISE_CHECK(mmap(start, size_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd, 0) == start);
  }
  map_written_pages(fd, start, static_cast<off_t>(size_bytes));
  return std::make_shared<Backing>(Kind::kImported, device - visible.begin(), start, size_bytes);
}

Backing::Backing(Kind kind, int device, std::byte* start, uint64_t size_bytes)
    : kind_(kind), device_(device), id_(next_id++), start_(start), size_bytes_(size_bytes) {
  if (is_own_device_memory()) used_bytes.at(device_) += size_bytes_;
}

Backing::~Backing() {
  if (start_ != nullptr && kind_ != Kind::kRegistered) munmap(start_, size_bytes_);
  if (is_own_device_memory()) used_bytes.at(device_) -= size_bytes_;
}

bool Backing::is_own_device_memory() const {
  return kind_ == Kind::kDevice || kind_ == Kind::kShareable;
}

std::byte* Backing::map_new() {
  if (!is_own_device_memory()) return map(-1, size_bytes_);
  if (kind_ == Kind::kShareable) {
    Result<Fd> file = make_memory_file("cpu-device-memory", size_bytes_ + sizeof(Trailer));
    const Trailer trailer{.physical_device = driver().physical_devices.at(device_)};
    if (!file || pwrite(file->get(), &trailer, sizeof trailer, size_bytes_) != sizeof trailer) {
      return nullptr;
    }
    file_ = file.take();
  }
  return hide_from_children(map(file_.get(), size_bytes_), size_bytes_);
}

Fd Backing::share() {
  if (!file_) return {};
  exported_ = true;
  return Fd(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
}

const char* Backing::checkpoint_obstacle() const {
  if (kind_ == Kind::kImported) return "imported memory";
  if (kind_ == Kind::kManaged) return "managed memory";
  if (kind_ == Kind::kPinned && has(Flaw::kPinnedObstacle)) return "pinned memory";
  return exported_ ? "exported memory" : nullptr;
}

void Backing::move_to(std::byte* start) {
  std::memcpy(start, start_, size_bytes_);
  munmap(start_, size_bytes_);
  start_ = start;
}

bool Backing::evacuate() {
  if (evacuated_ || !is_own_device_memory()) return true;
  std::byte* start = map(-1, size_bytes_);
  if (start == nullptr) return false;
  move_to(start);
  file_.reset();
  evacuated_ = true;
  return true;
}

bool Backing::bring_back() {
  if (!evacuated_) return true;
  std::byte* start = map_new();
  if (start == nullptr) return false;
  move_to(start);
  evacuated_ = false;
  return true;
}

}  // namespace reprise::cpu
