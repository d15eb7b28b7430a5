#include "agent/mpi/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

namespace reprise::mpi {
namespace {

using namespace std::chrono_literals;

// MPI has nothing to sleep on, so it is polled: the longer the wait has been, the more rarely.
std::chrono::nanoseconds poll_interval(Clock::time_point waiting_since) {
  return std::clamp<std::chrono::nanoseconds>((Clock::now() - waiting_since) / 8, 10us, 2ms);
}

bool is_collective(const Request& request) {
  return request.call().operation >= Operation::kFinalize;
}

Reply error_string(int code) {
  Reply reply{.storage = Bytes(MPI_MAX_ERROR_STRING)};
  int length = 0;
  reply.answer.error =
      PMPI_Error_string(code, reinterpret_cast<char*>(reply.storage.data()), &length);
  reply.answer.data_bytes = length;
  return reply;
}

}  // namespace

Server::Server(Mailbox& mailbox) : mailbox_(mailbox), agents_(duplicate_world()) {
  // MPI reports here what belongs to no communicator, such as an unknown error code.
  PMPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

void Server::serve(uint32_t doorbell) {
  if (!request_) {
    if (std::optional<Bytes> bytes = mailbox_.poll()) {
      request_.emplace(std::move(*bytes));
      if (is_collective(*request_)) collectives_.enter(*request_);
      last_active_ = Clock::now();
    }
  }
  if (request_) {
    std::optional<Reply> reply = attempt(*request_);
    if (!reply && held_ && !is_collective(*request_)) reply = Reply{{.retracted = true}};
    if (reply) {
      request_.reset();
      mailbox_.reply(std::as_bytes(std::span(&reply->answer, 1)), std::move(reply->storage),
                     reply->offset, reply->offset + reply->answer.data_bytes);
      last_active_ = Clock::now();
    }
  }
  progress();
  if (request_ || messages_.post().sending() || collectives_.post().sending()) {
    mailbox_.wait(doorbell, poll_interval(last_active_));
    return;
  }
  // MPI may still owe another rank an acknowledgement, which it sends only when it is called.
  int ignored = 0;
  PMPI_Iprobe(MPI_ANY_SOURCE, 0, agents_, &ignored, MPI_STATUS_IGNORE);
  mailbox_.wait(doorbell, 50ms);
}

std::optional<Reply> Server::attempt(Request& request) {
  const Call& call = request.call();
  switch (call.operation) {
    case Operation::kInit:
      unfinished_ = true;
      return Reply{};
    case Operation::kErrorString:
      return error_string(call.tag);
    case Operation::kFree:
      collectives_.free(call.communicator);
      return Reply{};
    case Operation::kSend:
      return messages_.send(request);
    case Operation::kReceive:
    case Operation::kProbe:
      return messages_.receive_or_probe(call);
    case Operation::kFinalize:
      unfinished_ = false;
      return collectives_.finish(request);
    default:
      return collectives_.finish(request);
  }
}

void Server::progress() {
  messages_.post().progress(false);
  collectives_.post().progress(false);
}

void Server::finish_orphan() {
  if (request_ && collectives_.finish(*request_)) request_.reset();
}

template <typename Condition>
Status Server::poll_until(Deadline deadline, const char* what, Condition condition) {
  const Clock::time_point since = Clock::now();
  while (!condition()) {
    if (Clock::now() >= deadline) {
      return Error{fmt::format("rank {} ran out of time waiting for {}", world_rank(), what)};
    }
    progress();
    std::this_thread::sleep_for(poll_interval(since));
  }
  return {};
}

Status Server::drain(uint64_t messages, Deadline deadline, Bytes& state) {
  const Post& post = messages_.post();
  REPRISE_TRY(poll_until(deadline, "the MPI messages in flight", [&] {
    while (post.received() < messages && messages_.collect(MPI_ANY_SOURCE)) continue;
    return post.received() >= messages;
  }));
  if (post.received() > messages || request_) {
    return Error{fmt::format("rank {} has used MPI since the cut", world_rank())};
  }
  state = encode(msg::MpiState{unfinished_, messages_.stored()});
  return {};
}

Status Server::reset(Deadline deadline) {
  if (request_ && !is_collective(*request_)) request_.reset();
  mailbox_.clear();
  Post& data = messages_.post();
  Post& notes = collectives_.post();

  // Nothing more is sent in this epoch, so these counts are final. Another member may already be
  // in the real call, and cannot come here before this rank has made it too.
  const std::vector<uint64_t> data_sent = data.sent();
  const std::vector<uint64_t> notes_sent = notes.sent();
  counts_out_.clear();
  for (size_t rank = 0; rank < data_sent.size(); ++rank) {
    counts_out_.insert(counts_out_.end(), {data_sent[rank], notes_sent[rank]});
  }
  counts_in_.assign(2, 0);
  MPI_Request step = MPI_REQUEST_NULL;
  PMPI_Ireduce_scatter_block(counts_out_.data(), counts_in_.data(), 2, MPI_UINT64_T, MPI_SUM,
                             agents_, &step);
  REPRISE_TRY(poll_until(deadline, "the other ranks to end the epoch", [&] {
    finish_orphan();
    return completed(step);
  }));

  // With every note in hand, a barrier that is still incomplete is so for all its members.
  REPRISE_TRY(poll_until(deadline, "the last MPI messages of the epoch", [&] {
    while (messages_.collect(MPI_ANY_SOURCE) || collectives_.collect()) continue;
    finish_orphan();
    return data.received() == counts_in_[0] && notes.received() == counts_in_[1] &&
           !data.sending() && !notes.sending();
  }));
  request_.reset();
  messages_.load({});
  collectives_.clear();
  data.restart();
  notes.restart();
  held_ = false;
  unfinished_ = false;

  // No rank may send in the new epoch while another still throws away what it receives.
  PMPI_Ibarrier(agents_, &step);
  return poll_until(deadline, "the other ranks to begin the epoch",
                    [&] { return completed(step); });
}

Status Server::restore(ByteView state) {
  Result<msg::MpiState> decoded =
      state.empty() ? msg::MpiState{} : msg::decode<msg::MpiState>(state);
  if (!decoded) return decoded.error().within("the checkpoint's MPI state");
  // Messages of ranks that have resumed already are still with MPI, so they come after these.
  messages_.load(decoded->messages);
  unfinished_ = decoded->unfinished;
  return {};
}

}  // namespace reprise::mpi
