#!/usr/bin/env bash
# Builds and runs the unit tests under AddressSanitizer and UndefinedBehaviorSanitizer, and those that
# start threads under ThreadSanitizer. Those that need CRIU, MPI or the CPU device's fixed addresses
# cannot run under either.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

threaded=(coordinator_test policy_test store_test summary_cache_test)
others=(analysis_test binary_test evaluator_test exec_test explain_test failures_test profile_test
  protocol_test sass_test summary_test)

check() {
  local folder=build/$1 sanitizers=$2 IFS='|'
  shift 2
  [[ -f $folder/build.ninja ]] || cmake -G Ninja -B "$folder" -DREPRISE_SANITIZE="$sanitizers"
  cmake --build "$folder" --target "$@"
  # The sanitizers of GCC 12 do not start under the address randomisation of recent kernels.
  setarch -R ctest --test-dir "$folder" -j 2 --output-on-failure --no-tests=error -R "^($*)$"
}

check asan address,undefined "${threaded[@]}" "${others[@]}"
# These long tests start no thread, or only those that Evaluation.AStorm* starts too.
long='Simulator.*:Policies.*:Evaluation.SamplesALongTrace:Training.Learns*'
long+=':Fuzz.*:StoreFailure.*:Packs.DiskUse*'
GTEST_FILTER=-$long check tsan thread "${threaded[@]}"
