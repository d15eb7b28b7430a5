// The C library's functions that create, change or remove a path. Each has the change journalled
// and then calls the real one. The library's calls to itself bypass these, so every entry counts.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "interceptor/files/change.h"
#include "interceptor/files/hook.h"

// The variadic argument after `flags`, which callers pass only when it is needed.
#define REPRISE_MODE_AFTER(flags)                                     \
  ({                                                                  \
    va_list rest;                                                     \
    va_start(rest, flags);                                            \
    const mode_t mode = needs_mode(flags) ? va_arg(rest, mode_t) : 0; \
    va_end(rest);                                                     \
    mode;                                                             \
  })

// A hook that returns -1 if `description`, a method of Change, refuses.
#define REPRISE_JOURNALLED(name, parameters, description, ...)     \
  REPRISE_FILE_HOOK int name parameters {                          \
    Change change;                                                 \
    if (!change.description) return -1;                            \
    return change.is_made() ? 0 : REPRISE_NEXT(name)(__VA_ARGS__); \
  }

// A hook of a function that makes up a name from `pattern`.
#define REPRISE_TEMPORARY(name, parameters, ...)    \
  REPRISE_FILE_HOOK int name parameters {           \
    Change change;                                  \
    if (!change.creates_like(pattern)) return -1;   \
    const int fd = REPRISE_NEXT(name)(__VA_ARGS__); \
    if (fd >= 0) change.created(pattern);           \
    return fd;                                      \
  }

using reprise::file_hooks::Change;
using reprise::file_hooks::Place;

namespace {

bool needs_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

Place here(const char* path) { return {AT_FDCWD, path}; }

// -1 for a stream in memory.
int descriptor_of(FILE* stream) {
  const int errno_before = errno;
  const int fd = fileno(stream);
  errno = errno_before;
  return fd;
}

int flags_of_stream(std::string_view mode) {
  mode = mode.substr(0, mode.find(','));
  int flags = O_RDONLY;
  if (mode.starts_with('w')) flags = O_WRONLY | O_CREAT | O_TRUNC;
  if (mode.starts_with('a')) flags = O_WRONLY | O_CREAT | O_APPEND;
  if (mode.find('+') != std::string_view::npos) flags = (flags & ~O_ACCMODE) | O_RDWR;
  if (mode.find('x') != std::string_view::npos) flags |= O_EXCL;
  return flags;
}

}  // namespace

// The functions that come both plain and with 64 in their name.
#define REPRISE_SIZED_HOOKS(bits)                                                                \
  REPRISE_JOURNALLED(open##bits, (const char* path, int flags, ...), opens(here(path), flags),   \
                     path, flags, REPRISE_MODE_AFTER(flags))                                     \
  REPRISE_JOURNALLED(openat##bits, (int at, const char* path, int flags, ...),                   \
                     opens({at, path}, flags), at, path, flags, REPRISE_MODE_AFTER(flags))       \
  REPRISE_JOURNALLED(__open##bits##_2, (const char* path, int flags), opens(here(path), flags),  \
                     path, flags)                                                                \
  REPRISE_JOURNALLED(__openat##bits##_2, (int at, const char* path, int flags),                  \
                     opens({at, path}, flags), at, path, flags)                                  \
  REPRISE_JOURNALLED(creat##bits, (const char* path, mode_t mode),                               \
                     opens(here(path), O_WRONLY | O_CREAT | O_TRUNC), path, mode)                \
  REPRISE_JOURNALLED(truncate##bits, (const char* path, off##bits##_t length),                   \
                     opens(here(path), O_WRONLY), path, length)                                  \
  REPRISE_JOURNALLED(ftruncate##bits, (int fd, off##bits##_t length), truncates(fd), fd, length) \
  REPRISE_TEMPORARY(mkstemp##bits, (char* pattern), pattern)                                     \
  REPRISE_TEMPORARY(mkostemp##bits, (char* pattern, int flags), pattern, flags)                  \
  REPRISE_TEMPORARY(mkstemps##bits, (char* pattern, int suffix), pattern, suffix)                \
  REPRISE_TEMPORARY(mkostemps##bits, (char* pattern, int suffix, int flags), pattern, suffix,    \
                    flags)                                                                       \
  REPRISE_FILE_HOOK FILE* fopen##bits(const char* path, const char* mode) {                      \
    Change change;                                                                               \
    if (!change.opens(here(path), flags_of_stream(mode))) return nullptr;                        \
    return REPRISE_NEXT(fopen##bits)(path, mode);                                                \
  }                                                                                              \
  REPRISE_FILE_HOOK FILE* freopen##bits(const char* path, const char* mode, FILE* stream) {      \
    Change change;                                                                               \
    const int flags = flags_of_stream(mode);                                                     \
    const bool allowed = path != nullptr ? change.opens(here(path), flags)                       \
                                         : change.opens_again(fileno(stream), flags);            \
    return allowed ? REPRISE_NEXT(freopen##bits)(path, mode, stream) : nullptr;                  \
  }

REPRISE_SIZED_HOOKS()
REPRISE_SIZED_HOOKS(64)

REPRISE_JOURNALLED(rename, (const char* from, const char* to), renames(here(from), here(to), false),
                   from, to)
REPRISE_JOURNALLED(renameat, (int from_at, const char* from, int to_at, const char* to),
                   renames({from_at, from}, {to_at, to}, false), from_at, from, to_at, to)
REPRISE_JOURNALLED(renameat2,
                   (int from_at, const char* from, int to_at, const char* to, unsigned flags),
                   renames({from_at, from}, {to_at, to}, (flags & RENAME_EXCHANGE) != 0), from_at,
                   from, to_at, to, flags)
REPRISE_JOURNALLED(link, (const char* from, const char* to), links(here(from), here(to)), from, to)
REPRISE_JOURNALLED(linkat, (int from_at, const char* from, int to_at, const char* to, int flags),
                   links({from_at, from}, {to_at, to}), from_at, from, to_at, to, flags)
REPRISE_JOURNALLED(symlink, (const char* target, const char* path), creates(here(path)), target,
                   path)
REPRISE_JOURNALLED(symlinkat, (const char* target, int at, const char* path), creates({at, path}),
                   target, at, path)
REPRISE_JOURNALLED(mkdir, (const char* path, mode_t mode), creates_folder(here(path)), path, mode)
REPRISE_JOURNALLED(mkdirat, (int at, const char* path, mode_t mode), creates_folder({at, path}), at,
                   path, mode)
REPRISE_JOURNALLED(unlink, (const char* path), removes(here(path)), path)
REPRISE_JOURNALLED(unlinkat, (int at, const char* path, int flags), removes({at, path}, flags), at,
                   path, flags)
REPRISE_JOURNALLED(rmdir, (const char* path), removes(here(path), AT_REMOVEDIR), path)
REPRISE_JOURNALLED(remove, (const char* path), removes(here(path)), path)

REPRISE_FILE_HOOK char* mkdtemp(char* pattern) {
  Change change;
  if (!change.creates_like(pattern)) return nullptr;
  char* made = REPRISE_NEXT(mkdtemp)(pattern);
  if (made != nullptr) change.created(made);
  return made;
}

// These only let a rollback tell what others append to a log. One that is closed in any other way
// is taken to be open still.
#define REPRISE_CLOSING(name, parameters, fd, ...) \
  REPRISE_FILE_HOOK int name parameters {          \
    Change change;                                 \
    change.closes(fd);                             \
    return REPRISE_NEXT(name)(__VA_ARGS__);        \
  }

REPRISE_CLOSING(close, (int fd), fd, fd)
REPRISE_CLOSING(dup2, (int from, int to), to, from, to)
REPRISE_CLOSING(fclose, (FILE * stream), descriptor_of(stream), stream)
