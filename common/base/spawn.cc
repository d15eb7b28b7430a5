#include "common/base/spawn.h"

#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

namespace reprise {

Result<pid_t> spawn(std::vector<std::string> words, Streams streams) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, streams.input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, streams.output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, streams.errors, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t settings;
  posix_spawnattr_init(&settings);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&settings, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&settings, &signals);
  posix_spawnattr_setflags(&settings,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &files, &settings, argv.data(), environ);
  posix_spawnattr_destroy(&settings);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) return child;
  errno = error;
  return errno_error("could not be started");
}

}  // namespace reprise
