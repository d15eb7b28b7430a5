#include "tests/simulation/fabric.h"

#include <algorithm>

namespace reprise::simulation {

Fabric::Fabric(const Program& program) : program_(program), mailboxes_(program.ranks()) {}

size_t Fabric::enter(uint32_t communicator, uint32_t rank, uint64_t value) {
  std::vector<uint64_t>& values = contributions_[{communicator, rank}];
  values.push_back(value);
  return values.size() - 1;
}

std::optional<uint64_t> Fabric::result(uint32_t communicator, size_t call) const {
  uint64_t result = 0;
  for (const uint32_t rank : program_.communicators[communicator]) {
    const auto values = contributions_.find({communicator, rank});
    if (values == contributions_.end() || values->second.size() <= call) return std::nullopt;
    result = stir(result, values->second[call]);
  }
  return result;
}

bool Fabric::join(uint64_t id, uint32_t rank) {
  joined_[id].insert(rank);
  return joined_[id].size() == program_.ranks();
}

void Fabric::send(uint32_t to, Letter letter) {
  mailboxes_[to].on_the_way.push_back(letter);
  ++mailboxes_[letter.from].sent[to];
}

bool Fabric::deliver(uint32_t to) {
  Mailbox& box = mailboxes_[to];
  if (box.on_the_way.empty()) return false;
  box.unread.push_back(box.on_the_way.front());
  box.on_the_way.erase(box.on_the_way.begin());
  ++box.arrived;
  return true;
}

std::optional<uint64_t> Fabric::receive(uint32_t rank, uint32_t from) {
  std::vector<Letter>& unread = mailboxes_[rank].unread;
  const auto letter = std::ranges::find(unread, from, &Letter::from);
  if (letter == unread.end()) return std::nullopt;
  const uint64_t value = letter->value;
  unread.erase(letter);
  return value;
}

std::vector<msg::MessageCount> Fabric::sent(uint32_t rank) const {
  std::vector<msg::MessageCount> counts;
  for (const auto& [to, count] : mailboxes_[rank].sent) counts.push_back({to, count});
  return counts;
}

std::vector<Letter> Fabric::drain(uint32_t rank, uint64_t messages) {
  while (mailboxes_[rank].arrived < messages)
    require(deliver(rank), "consistent cut", "rank {} drains a message that nobody sent", rank);
  return mailboxes_[rank].unread;
}

void Fabric::restore(uint32_t rank, const std::vector<Letter>& letters) {
  std::vector<Letter>& unread = mailboxes_[rank].unread;
  unread.insert(unread.begin(), letters.begin(), letters.end());
}

}  // namespace reprise::simulation
