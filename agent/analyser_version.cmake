# cmake -DOUTPUT=FILE -P analyser_version.cmake -- SOURCES...
# Defines analyser_version() as a hash of the sources, so that no fix can leave stale summaries.
set(hashes "")
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE 5 ${last})
  file(SHA256 "${CMAKE_ARGV${index}}" hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 version "${hashes}")
file(WRITE ${OUTPUT} "namespace reprise {
const char* analyser_version();
const char* analyser_version() { return \"${version}\"; }
}
")
