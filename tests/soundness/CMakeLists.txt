reprise_library(soundness_checker
  SOURCES byte_set.cc checker.cc memory.cc subject.cc
  USES analysis_summary cpu_device_exec)
