reprise_library(coordinator_policy
  SOURCES course.cc cut_advice.cc failure_watch.cc features.cc job_costs.cc logged_decision.cc
          measured_costs.cc network.cc outlook.cc policy.cc policy_file.cc situation.cc
  USES analysis_profile protocol_coordinator)
target_link_libraries(coordinator_policy PRIVATE
  Eigen3::Eigen nlohmann_json::nlohmann_json PkgConfig::xxhash)
# JSON is slow to optimise.
set_source_files_properties(logged_decision.cc policy_file.cc PROPERTIES COMPILE_OPTIONS -O1)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shipped.policy)
file(READ shipped.policy shipped_policy)
configure_file(shipped_policy.h.in ${REPRISE_GENERATED_DIR}/coordinator/policy/shipped_policy.h @ONLY)

reprise_library(policy_simulation
  SOURCES simulation/clairvoyant.cc simulation/evaluation.cc simulation/job_shape.cc
          simulation/simulator.cc
  USES coordinator_policy Threads::Threads)

reprise_library(policy_training
  SOURCES training/experience.cc training/learner.cc training/lessons.cc training/logged_runs.cc
          training/trainer.cc
  USES policy_simulation)
target_link_libraries(policy_training PRIVATE Eigen3::Eigen)

set_source_files_properties(network.cc training/learner.cc PROPERTIES COMPILE_OPTIONS "-O3;-DNDEBUG")
