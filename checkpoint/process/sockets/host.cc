#include "checkpoint/process/sockets/host.h"

#include <ifaddrs.h>

#include <cstring>
#include <sstream>

#include "common/base/directory.h"
#include "common/base/files.h"
#include "common/base/tcp.h"

namespace reprise::sockets {
namespace {

// Where the setting is hidden, as in some containers, `usual` is the default of older kernels.
uint64_t last_number_in(const std::string& path, uint64_t usual) {
  const Result<std::string> text = read_file(path);
  std::istringstream numbers(text ? *text : "");
  for (uint64_t number = 0; numbers >> number;) usual = number;
  return usual;
}

// "ADDRESS:PORT" in hexadecimal, the address as words of 32 bits in the machine's order.
std::optional<Endpoint> from_table(const std::string& text) {
  constexpr size_t kWordDigits = 8;
  const size_t colon = text.find(':');
  if (colon != kWordDigits && colon != 4 * kWordDigits) return std::nullopt;
  std::array<uint32_t, 4> words{0, 0, htonl(0xffff), 0};
  for (size_t i = 0, count = colon / kWordDigits; i < count; ++i) {
    words[words.size() - count + i] =
        std::strtoul(text.substr(i * kWordDigits, kWordDigits).c_str(), nullptr, 16);
  }
  Endpoint endpoint{.port = static_cast<uint16_t>(std::strtoul(&text[colon + 1], nullptr, 16))};
  std::memcpy(endpoint.address.data(), words.data(), endpoint.address.size());
  return endpoint;
}

void add_loose(const std::string& table, uint16_t port, std::vector<LooseConnection>& loose) {
  enum Column : uint8_t { kLocal = 1, kPeer = 2, kState = 3, kInode = 9, kColumns };
  std::istringstream lines(table);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::array<std::string, kColumns> columns;
    for (std::string& column : columns) words >> column;
    const std::optional<Endpoint> local = from_table(columns[kLocal]);
    const std::optional<Endpoint> peer = from_table(columns[kPeer]);
    if (!local || !peer || local->port != port || columns[kInode] != "0") continue;
    loose.push_back(
        {*local, *peer, static_cast<int>(std::strtol(columns[kState].c_str(), nullptr, 16))});
  }
}

}  // namespace

std::string host_identity() {
  const Result<std::string> boot = read_file("/proc/sys/kernel/random/boot_id");
  const Result<std::string> network = read_link("/proc/self/ns/net");
  return (boot ? boot->substr(0, boot->find('\n')) : host_name()) + (network ? *network : "");
}

std::vector<Endpoint> host_addresses() {
  // No interface has these. Debian gives the second to the host's own name.
  std::vector<Endpoint> addresses;
  for (const char* text : {"0.0.0.0:0", "127.0.1.1:0"}) {
    if (const std::optional<Endpoint> address = Endpoint::parse(text))
      addresses.push_back(*address);
  }
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return addresses;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (const auto address = Endpoint::of(each->ifa_addr, sizeof(sockaddr_in6)))
      addresses.push_back(*address);
  }
  freeifaddrs(first);
  return addresses;
}

const BufferLimits& buffer_limits() {
  static const BufferLimits kLimits{2 * last_number_in("/proc/sys/net/core/wmem_max", 208 * kKiB),
                                    last_number_in("/proc/sys/net/ipv4/tcp_rmem", 6 * kMiB)};
  return kLimits;
}

Result<std::vector<LooseConnection>> loose_connections(uint16_t local_port) {
  std::vector<LooseConnection> loose;
  add_loose(REPRISE_TRY(read_file("/proc/net/tcp")), local_port, loose);
  // A kernel may be without IPv6.
  if (const Result<std::string> table = read_file("/proc/net/tcp6"))
    add_loose(*table, local_port, loose);
  return loose;
}

RaisedDescriptorLimit::RaisedDescriptorLimit() {
  getrlimit(RLIMIT_NOFILE, &before_);
  const rlimit most{before_.rlim_max, before_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &most);
}

}  // namespace reprise::sockets
