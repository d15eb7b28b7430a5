reprise_library(cli_policy SOURCES comparison.cc eval.cc train.cc
  USES analysis_failures cli_report decision_log policy_training)
target_compile_options(cli_policy PRIVATE -O0) # JSON is slow to optimise.
