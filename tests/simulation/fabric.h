// MPI and NCCL for one epoch. They match calls by their order alone, and know nothing of cuts.
#pragma once

#include <optional>
#include <set>

#include "common/protocol/job.h"
#include "tests/simulation/program.h"

namespace reprise::simulation {

struct Letter {
  uint32_t from;
  uint64_t value;
};

class Fabric {
 public:
  explicit Fabric(const Program& program);

  // Gives the call's number on that communicator.
  size_t enter(uint32_t communicator, uint32_t rank, uint64_t value);
  // Once all members have entered.
  [[nodiscard]] std::optional<uint64_t> result(uint32_t communicator, size_t call) const;
  // As ncclCommInitRank: true once all ranks have come with this id.
  bool join(uint64_t id, uint32_t rank);

  void send(uint32_t to, Letter letter);
  // The oldest letter that is on its way there arrives. False if there is none.
  bool deliver(uint32_t to);
  std::optional<uint64_t> receive(uint32_t rank, uint32_t from);
  [[nodiscard]] std::vector<msg::MessageCount> sent(uint32_t rank) const;
  // As MpiKeeper::drain and MpiKeeper::restore.
  std::vector<Letter> drain(uint32_t rank, uint64_t messages);
  void restore(uint32_t rank, const std::vector<Letter>& letters);

 private:
  struct Mailbox {
    std::vector<Letter> on_the_way;
    std::vector<Letter> unread;
    uint64_t arrived = 0;
    std::map<uint32_t, uint64_t> sent;
  };

  const Program& program_;
  // By communicator and rank.
  std::map<std::pair<uint32_t, uint32_t>, std::vector<uint64_t>> contributions_;
  std::map<uint64_t, std::set<uint32_t>> joined_;
  std::vector<Mailbox> mailboxes_;
};

}  // namespace reprise::simulation
