set(page_files page/style.css page/elements.js page/timeline.js page/charts.js page/main.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
list(POP_FRONT page_files style_file)
file(READ ${style_file} page_style)
foreach(script IN LISTS page_files)
  file(READ ${script} text)
  string(APPEND page_script "${text}")
endforeach()
configure_file(page_parts.h.in ${REPRISE_GENERATED_DIR}/cli/report/page_parts.h @ONLY)

reprise_library(cli_report
  SOURCES job_document.cc job_profile.cc lanes.cc levelled.cc output_file.cc page.cc perfetto.cc
          report.cc text.cc trace_document.cc
  USES analysis_explain analysis_profile checkpoint_profile coordinator_supervisor decision_log
       nlohmann_json::nlohmann_json)
# JSON is slow to optimise, and these see a row for each name, and not each span.
set_source_files_properties(
  job_document.cc job_profile.cc levelled.cc report.cc text.cc trace_document.cc
  PROPERTIES COMPILE_OPTIONS -O0)
