// How the agents of a job pass notes to each other while their applications are frozen or not yet
// restored. Rounds are in step: one ends when every rank has traded, or has left the phase.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/protocol/job.h"

namespace reprise::sockets {

class Exchange {
 public:
  using Notes = std::map<std::string, std::vector<Bytes>>;

  virtual ~Exchange() = default;

  // Gives all that any rank has written in this round under the keys of `notes`. A note without
  // data only asks. Fails if the job has meanwhile been told to do something else.
  virtual Result<Notes> trade(std::vector<msg::Note> notes) = 0;
};

template <typename Note>
Result<Note> only_note(const Exchange::Notes& notes, const std::string& key) {
  const auto found = notes.find(key);
  if (found == notes.end() || found->second.size() != 1)
    return Error{"the other end of a TCP connection between ranks does not answer"};
  return msg::decode<Note>(found->second.front());
}

}  // namespace reprise::sockets
