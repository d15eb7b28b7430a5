// POSIX shared memory and named semaphores. They are files in /dev/shm, which the C library reaches
// without passing the hooks on files.

#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>

#include <cstdarg>

#include "interceptor/files/change.h"
#include "interceptor/files/hook.h"

using reprise::file_hooks::Change;

namespace {

constexpr const char* kSemaphorePrefix = "sem.";

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
REPRISE_FILE_HOOK int shm_open(const char* name, int flags, mode_t mode) {
  Change change;
  reprise::Fd made = change.opens_object({"", name}, flags, mode, {});
  return made ? made.release() : REPRISE_NEXT(shm_open)(name, flags, mode);
}

REPRISE_FILE_HOOK int shm_unlink(const char* name) {
  Change change;
  return change.removes_object({"", name}) ? 0 : REPRISE_NEXT(shm_unlink)(name);
}

// The C library would map a new semaphore under a name that it then removes.
REPRISE_FILE_HOOK sem_t* sem_open(const char* name, int flags, ...) noexcept {
  mode_t mode = 0;
  unsigned value = 0;
  if ((flags & O_CREAT) != 0) {
    va_list rest;
    va_start(rest, flags);
    mode = va_arg(rest, mode_t);
    value = va_arg(rest, unsigned);
    va_end(rest);
  }
  Change change;
  if (sem_t first{}; sem_init(&first, 1, value) == 0 &&
                     change.opens_object({kSemaphorePrefix, name}, O_RDWR | (flags & O_CREAT), mode,
                                         std::as_bytes(std::span(&first, 1)))) {
    flags &= ~O_EXCL;
  }
  return REPRISE_NEXT(sem_open)(name, flags, mode, value);
}

REPRISE_FILE_HOOK int sem_unlink(const char* name) noexcept {
  Change change;
  return change.removes_object({kSemaphorePrefix, name}) ? 0 : REPRISE_NEXT(sem_unlink)(name);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
