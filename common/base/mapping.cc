#include "common/base/mapping.h"

#include <sys/mman.h>

#include "common/base/fd.h"

namespace reprise {

Result<Mapping> Mapping::of(int fd) {
  const uint64_t size_bytes = REPRISE_TRY(size_of(fd));
  void* start = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (start == MAP_FAILED) return errno_error("cannot map shared memory");
  madvise(start, size_bytes, MADV_DONTFORK);
  Mapping mapping;
  mapping.start_ = {static_cast<std::byte*>(start), Unmap{size_bytes}};
  return mapping;
}

void Mapping::Unmap::operator()(std::byte* start) const { munmap(start, size_bytes); }

}  // namespace reprise
