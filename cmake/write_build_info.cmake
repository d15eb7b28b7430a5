# cmake -DSOURCE_DIR=... -DVERSION=... -DOUTPUT=... -P write_build_info.cmake
# Fills in common/base/build_info.cc.in, and leaves OUTPUT alone if it would be the same.

set(hash "$Format:%H$") # `git archive` puts the commit here, as .gitattributes asks.
set(changes "")
# Without a .git of its own, git would answer for a repository that merely holds this tree.
if(EXISTS ${SOURCE_DIR}/.git)
  set(git git --no-optional-locks -C ${SOURCE_DIR})
  execute_process(COMMAND ${git} rev-parse HEAD OUTPUT_VARIABLE hash)
  execute_process(COMMAND ${git} status --porcelain --untracked-files=no OUTPUT_VARIABLE changes)
endif()

set(COMMIT unknown)
if(hash MATCHES "^[0-9a-f]+\n?$")
  string(SUBSTRING ${hash} 0 12 COMMIT)
  if(changes)
    string(APPEND COMMIT -modified)
  endif()
endif()
configure_file(${SOURCE_DIR}/common/base/build_info.cc.in ${OUTPUT} @ONLY)
