reprise_library(base
  SOURCES clock.cc result.cc fd.cc files.cc futex.cc log.cc mapping.cc progress.cc random.cc
          directory.cc file_journal_format.cc file_trail.cc privacy.cc scratch.cc spawn.cc tcp.cc
          endpoint.cc install_prefix.cc kill_notes.cc shelf.cc user_cache.cc
  USES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
