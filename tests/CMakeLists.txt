# One folder of tests for each part, and end_to_end/ for the product as users meet it.
#
# Suites run side by side, two to a core, since most wait much of the time. A long one has a COST,
# its rough length in seconds, so that it starts early. Those that share something lock it:
#   shared_memory    Without root, `reprise chaos` takes what is left in /dev/shm for its job's leak.
#   mpirun_sessions  A plain mpirun removes a folder in /tmp that another may be about to use.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
