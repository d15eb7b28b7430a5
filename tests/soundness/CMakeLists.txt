reprise_library(soundness_checker
  SOURCES byte_set.cc checker.cc memory.cc subject.cc
  USES analysis_summary compiled_ptx cpu_device_exec)

reprise_library(soundness_cases
  SOURCES
    accesses.cc arguments.cc campaign.cc expressions.cc huge_launch.cc idioms.cc
    kernel_generator.cc launch_generator.cc ptx_writer.cc region_checker.cc sass_campaign.cc
    scratch.cc sequence_generator.cc statements.cc tricks.cc
  USES soundness_checker)
# The time goes to the analysis and the oracle, and this much string handling is slow to optimise.
target_compile_options(soundness_cases PRIVATE -Og)

add_executable(soundness_campaign campaign_main.cc)
target_link_libraries(soundness_campaign PRIVATE soundness_cases)

reprise_test(soundness_test
  SOURCES campaign_test.cc compiled_ptx_test.cc oracle_test.cc sass_campaign_test.cc
  USES soundness_cases)
