reprise_library(analysis_failures
  SOURCES columns.cc dates.cc delimited.cc failure_trace.cc json_table.cc numbers.cc records.cc
          rows.cc sacct.cc table.cc text.cc times.cc
  USES base)
target_link_libraries(analysis_failures PRIVATE nlohmann_json::nlohmann_json)
