#include "common/protocol/rpc/coordinator_address.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "common/base/files.h"
#include "common/base/tcp.h"

namespace reprise {
namespace {

constexpr std::chrono::seconds kConnectLimit{30};
constexpr std::chrono::seconds kAddressLimit{90};

}  // namespace

std::string coordinator_address_file(const std::string& job_directory) {
  return job_directory + "/coordinator";
}

void allow_most_open_files() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

Result<CoordinatorListener> listen_as_coordinator(const std::string& job_directory,
                                                  CoordinatorAddress address) {
  Listener listener = REPRISE_TRY(listen_on_tcp(address.spans_hosts()));
  address.port = listener.port;
  address.secret = make_secret();
  const std::string text = fmt::format("{} {} {} {} {}\n", address.port, address.secret,
                                       address.launch, address.lease.count(), address.host);
  REPRISE_TRY(publish_file(coordinator_address_file(job_directory), bytes_of(text)));
  return CoordinatorListener{std::move(listener.socket), std::move(address)};
}

Result<CoordinatorAddress> read_coordinator_address(const std::string& job_directory) {
  const std::string path = coordinator_address_file(job_directory);
  std::istringstream text(REPRISE_TRY(read_file(path)));
  CoordinatorAddress address;
  int64_t lease_nanoseconds = 0;
  if (!(text >> address.port >> address.secret >> address.launch >> lease_nanoseconds))
    return Error{path + " is damaged"};
  text >> address.host;
  address.lease = std::chrono::nanoseconds(lease_nanoseconds);
  return address;
}

Result<CoordinatorAddress> await_coordinator_address(const std::string& job_directory) {
  for (const Deadline limit = Clock::now() + kAddressLimit;;) {
    Result<CoordinatorAddress> address = read_coordinator_address(job_directory);
    if (address) return address;
    if (Clock::now() >= limit || access(job_directory.c_str(), F_OK) != 0)
      return Error{address.error().cause, "put --dir on a file system that all hosts share"};
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

Result<Fd> connect_to_coordinator(const CoordinatorAddress& address) {
  const bool is_here = address.host == host_name();
  if (!is_here && !address.spans_hosts())
    return Error{"the job runs on " + address.host + " alone", "give this command there"};
  Result<Fd> socket = connect_by_tcp(is_here ? kLoopback : address.host, address.port,
                                     address.secret, kConnectLimit);
  if (socket) return socket;
  return Error{
      socket.error().within("cannot reach the coordinator").cause,
      is_here ? "" : "give `run` a name or address that all its hosts reach, as --address"};
}

}  // namespace reprise
