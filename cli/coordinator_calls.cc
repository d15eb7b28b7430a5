#include "cli/coordinator_calls.h"

#include "common/protocol/rpc/coordinator_address.h"
#include "common/protocol/rpc/coordinator_client.h"

namespace reprise::cli {
namespace {

constexpr std::chrono::seconds kDescribeLimit{30};
// The coordinator's own deadlines come first.
constexpr std::chrono::hours kCheckpointLimit{4};

template <typename T, typename Call>
Result<T> ask(const std::string& job_directory, Call call) {
  const CoordinatorAddress address = REPRISE_TRY(read_coordinator_address(job_directory));
  Fd socket = REPRISE_TRY(connect_to_coordinator(address));
  try {
    CoordinatorClient client(std::move(socket));
    return call(client);
  } catch (const kj::Exception& exception) {
    return Error{
        std::string("no answer from the coordinator: ") + exception.getDescription().cStr(),
        "see `reprise status`, and try again"};
  }
}

}  // namespace

Result<std::string> ask_description(const std::string& job_directory) {
  return ask<std::string>(job_directory, [](CoordinatorClient& client) {
    auto request = client.coordinator.describeRequest();
    return std::string(client.wait(request.send(), kDescribeLimit).getJson().cStr());
  });
}

Result<uint64_t> ask_checkpoint(const std::string& job_directory, bool stop) {
  const auto call = [&](CoordinatorClient& client) -> Result<uint64_t> {
    auto request = client.coordinator.checkpointRequest();
    request.setStop(stop);
    const auto answer = client.wait(request.send(), kCheckpointLimit);
    if (answer.getError().size() == 0) return answer.getCheckpoint();
    return Error{std::string("no checkpoint was taken: ") + answer.getError().cStr()};
  };
  return ask<uint64_t>(job_directory, call);
}

Result<Collected> ask_collection(const std::string& job_directory, uint64_t keep) {
  const auto call = [&](CoordinatorClient& client) -> Result<Collected> {
    auto request = client.coordinator.collectRequest();
    request.setKeep(keep);
    const auto answer = client.wait(request.send(), kCheckpointLimit);
    if (answer.getError().size() != 0) return Error{answer.getError().cStr()};
    Collected collected{.freed_bytes = answer.getFreedBytes()};
    for (const uint64_t id : answer.getCheckpoints()) collected.checkpoints.push_back(id);
    return collected;
  };
  return ask<Collected>(job_directory, call);
}

}  // namespace reprise::cli
