reprise_library(base
  SOURCES result.cc fd.cc files.cc futex.cc log.cc mapping.cc random.cc
  USES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
