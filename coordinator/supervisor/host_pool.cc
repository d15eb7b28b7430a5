#include "coordinator/supervisor/host_pool.h"

#include <algorithm>
#include <regex>
#include <sstream>

namespace reprise {

Result<std::vector<HostOffer>> parse_hosts(const std::string& text) {
  const std::regex form(R"( *(\w[-.\w]{0,252})(:([1-9]\d{0,5}))? *)");
  std::vector<HostOffer> offers;
  std::istringstream words(text);
  for (std::string word; std::getline(words, word, ',');) {
    std::smatch parts;
    if (word.size() > 300 || !std::regex_match(word, parts, form))
      return Error{"--hosts: `" + word + "` is not a host", "write it like a,b or a:8,b:8"};
    const HostOffer offer{parts[1], parts[3].matched ? static_cast<uint32_t>(stoi(parts[3])) : 0};
    if (std::ranges::count(offers, offer.name, &HostOffer::name) != 0)
      return Error{"--hosts names " + offer.name + " twice", "give its slots, as in a:2"};
    if (!offers.empty() && (offer.slots == 0) != (offers.front().slots == 0))
      return Error{"--hosts gives the slots of only some hosts", "give those of all, or of none"};
    offers.push_back(offer);
  }
  return offers;
}

HostPool::HostPool(const std::vector<HostOffer>& offers, uint32_t ranks) : ranks_(ranks) {
  uint64_t slots = 0;
  for (const HostOffer& offer : offers) slots += offer.slots;
  const bool fills = slots >= ranks;
  uint32_t left = ranks;
  for (size_t i = 0; i < offers.size(); ++i) {
    const auto hosts_left = static_cast<uint32_t>(offers.size() - i);
    const uint32_t taken =
        fills ? std::min(left, offers[i].slots) : (left + hosts_left - 1) / hosts_left;
    left -= taken;
    taken == 0 ? spares_.push_back(offers[i]) : seats_.push_back({offers[i], taken});
  }
}

std::vector<std::string> HostPool::host_of_each_rank() const {
  std::vector<std::string> hosts;
  for (const Seat& seat : seats_) hosts.insert(hosts.end(), seat.ranks, seat.host.name);
  return hosts;
}

std::vector<std::string> HostPool::in_use() const {
  std::vector<std::string> hosts;
  hosts.reserve(seats_.size());
  for (const Seat& seat : seats_) hosts.push_back(seat.host.name);
  return hosts;
}

uint32_t HostPool::most_ranks_on_a_host() const {
  return seats_.empty() ? ranks_ : std::ranges::max(seats_, {}, &Seat::ranks).ranks;
}

std::string HostPool::replace(const std::string& host) {
  const auto seat =
      std::ranges::find_if(seats_, [&](const Seat& each) { return each.host.name == host; });
  if (seat == seats_.end()) return {};
  const auto spare = std::ranges::find_if(
      spares_, [&](const HostOffer& each) { return each.slots == 0 || each.slots >= seat->ranks; });
  if (spare == spares_.end()) return {};
  std::swap(seat->host, *spare);
  std::rotate(spare, spare + 1, spares_.end());
  return seat->host.name;
}

}  // namespace reprise
