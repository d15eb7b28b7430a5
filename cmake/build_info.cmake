# The library `build_info`. Every build looks up the commit, and compiles only if it has changed.

set(build_info_source ${REPRISE_GENERATED_DIR}/common/base/build_info.cc)
add_custom_target(current_commit
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
          -DOUTPUT=${build_info_source} -P ${CMAKE_CURRENT_LIST_DIR}/write_build_info.cmake
  BYPRODUCTS ${build_info_source} COMMENT "Looking up the commit" VERBATIM)
reprise_library(build_info SOURCES ${build_info_source})
