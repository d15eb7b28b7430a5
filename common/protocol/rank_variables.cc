#include "common/protocol/rank_variables.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>

#include <fstream>
#include <map>
#include <optional>
#include <sstream>

#include "common/base/environment.h"
#include "common/base/random.h"
#include "common/base/tcp.h"

namespace reprise {
namespace {

// Clear of most services, of PyTorch's usual 29500, and of Kubernetes' node ports.
constexpr uint32_t kFirstPort = 12'000;
constexpr uint32_t kPortLimit = 29'000;
constexpr uint32_t kFewestPorts = 1000;
constexpr int kMostAttempts = 100;

uint32_t count_in(const char* name) { return std::max(0, std::atoi(variable(name).c_str())); }

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> parts;
  std::istringstream list{std::string(text)};
  for (std::string part; std::getline(list, part, ',');) parts.push_back(part);
  return parts;
}

// The first and the limit. Where the kernel's own range leaves no room, any will have to do.
std::pair<uint32_t, uint32_t> quiet_ports() {
  uint32_t low = kPortLimit;
  uint32_t high = UINT16_MAX;
  std::ifstream("/proc/sys/net/ipv4/ip_local_port_range") >> low >> high;
  if (low >= kFirstPort + kFewestPorts) return {kFirstPort, std::min(low, kPortLimit)};
  if (high + kFewestPorts <= UINT16_MAX) return {high + 1, UINT16_MAX + 1};
  if (low >= IPPORT_RESERVED + kFewestPorts) return {IPPORT_RESERVED, low};
  return {kFirstPort, kPortLimit};
}

bool is_free(uint16_t port) {
  const Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in name{.sin_family = AF_INET, .sin_port = htons(port)};
  return bind(fd.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
}

std::optional<sockaddr_in> outer_name_of(const std::string& host) {
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* all = nullptr;
  if (getaddrinfo(host.c_str(), "9", &wanted, &all) != 0) return std::nullopt;
  std::optional<sockaddr_in> found;
  for (const addrinfo* each = all; each != nullptr && !found; each = each->ai_next) {
    const auto& name = *reinterpret_cast<const sockaddr_in*>(each->ai_addr);
    if (ntohl(name.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET) found = name;
  }
  freeaddrinfo(all);
  return found;
}

}  // namespace

std::vector<std::string> wanted_rank_variables() {
  return split_at_commas(variable(kWantedVariables));
}

RankPlace RankPlace::find() {
  // Ranks of an mpirun inside a Slurm step have both sets, and `run` makes up all of mpirun's but
  // this one under srun.
  if (const uint32_t local_ranks = count_in("OMPI_COMM_WORLD_LOCAL_SIZE")) {
    return {count_in("OMPI_COMM_WORLD_RANK"), count_in("OMPI_COMM_WORLD_SIZE"),
            count_in("OMPI_COMM_WORLD_LOCAL_RANK"), local_ranks};
  }
  const uint32_t local_ranks =
      tasks_on_node(variable("SLURM_STEP_TASKS_PER_NODE"), count_in("SLURM_NODEID"));
  if (local_ranks == 0) return {};
  return {count_in("SLURM_PROCID"), count_in("SLURM_NTASKS"), count_in("SLURM_LOCALID"),
          local_ranks};
}

MeetingPoint MeetingPoint::parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos) return {};
  return {text.substr(0, colon), static_cast<uint16_t>(std::atoi(text.c_str() + colon + 1))};
}

std::vector<std::string> rank_settings(const std::vector<std::string>& names,
                                       const RankPlace& place, const MeetingPoint& point) {
  std::map<std::string, std::string> values{
      {"RANK", std::to_string(place.rank)},
      {"ROLE_RANK", std::to_string(place.rank)},
      {"LOCAL_RANK", std::to_string(place.local_rank)},
      {"WORLD_SIZE", std::to_string(place.ranks)},
      {"LOCAL_WORLD_SIZE", std::to_string(place.local_ranks)},
      {"MASTER_ADDR", place.has_all_here() ? kLoopback : point.address},
      {"MASTER_PORT", point.port == 0 ? "" : std::to_string(point.port)}};
  std::vector<std::string> settings;
  for (const std::string& name : names) {
    if (!values[name].empty()) settings.push_back(name + "=" + values[name]);
  }
  return settings;
}

uint32_t tasks_on_node(std::string_view counts, uint32_t node) {
  for (const std::string& part : split_at_commas(counts)) {
    const size_t times = part.find("(x");
    const uint32_t nodes = times == std::string::npos ? 1 : std::atoi(part.c_str() + times + 2);
    if (node < nodes) return std::atoi(part.c_str());
    node -= nodes;
  }
  return 0;
}

uint16_t free_meeting_port() {
  const auto [first, limit] = quiet_ports();
  for (int attempt = 1;; ++attempt) {
    const auto port = static_cast<uint16_t>(first + random_u64() % (limit - first));
    if (is_free(port) || attempt == kMostAttempts) return port;
  }
}

uint16_t meeting_port_for(const std::string& name) {
  return kFirstPort + std::hash<std::string>()(name) % (kPortLimit - kFirstPort);
}

std::string outer_address_of(const std::string& host) {
  std::array<char, INET_ADDRSTRLEN> text{};
  if (const std::optional<sockaddr_in> name = outer_name_of(host))
    inet_ntop(AF_INET, &name->sin_addr, text.data(), text.size());
  return text.data();
}

std::string own_address_towards(const std::string& host) {
  const std::optional<sockaddr_in> name = outer_name_of(host);
  const Fd fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!name || connect(fd.get(), reinterpret_cast<const sockaddr*>(&*name), sizeof *name) != 0)
    return "";
  return outward_address(fd.get());
}

}  // namespace reprise
