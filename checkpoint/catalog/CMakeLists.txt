reprise_library(checkpoint_events SOURCES event_log.cc job_history.cc metrics.cc USES protocol_coordinator)
target_link_libraries(checkpoint_events PRIVATE nlohmann_json::nlohmann_json)

reprise_library(checkpoint_catalog SOURCES catalog.cc forgiving_env.cc USES checkpoint_events checkpoint_store)
target_link_libraries(checkpoint_catalog PRIVATE nlohmann_json::nlohmann_json PkgConfig::rocksdb)

reprise_library(checkpoint_collect SOURCES collect_job.cc USES checkpoint_process checkpoint_store)
reprise_library(checkpoint_profile SOURCES profile_files.cc USES checkpoint_store)

# JSON is slow to optimise, and none of this is hot.
set_source_files_properties(event_log.cc catalog.cc PROPERTIES COMPILE_OPTIONS -O0)
