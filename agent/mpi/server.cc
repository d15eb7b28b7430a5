#include "agent/mpi/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "common/protocol/mpi_handles.h"

namespace reprise::mpi {
namespace {

using namespace std::chrono_literals;

// MPI has nothing to sleep on, so it is polled: the longer the wait has been, the more rarely.
std::chrono::nanoseconds poll_interval(Clock::time_point waiting_since) {
  return std::clamp<std::chrono::nanoseconds>((Clock::now() - waiting_since) / 32, 10us, 2ms);
}

bool is_collective(const Request& request) {
  return request.call().operation >= Operation::kFinalize;
}

Reply error_string(int code) {
  Reply reply{.storage = Storage(MPI_MAX_ERROR_STRING)};
  int length = 0;
  reply.answer.error =
      PMPI_Error_string(code, reinterpret_cast<char*>(reply.storage.data()), &length);
  reply.answer.data_bytes = length;
  return reply;
}

MPI_Datatype datatype_of(const BufferShape& shape) {
  REPRISE_CHECK(shape.datatype < datatypes().size());
  return static_cast<MPI_Datatype>(datatypes()[shape.datatype].handle);
}

Reply type_name(const BufferShape& shape) {
  Reply reply{.storage = Storage(MPI_MAX_OBJECT_NAME)};
  int length = 0;
  PMPI_Type_get_name(datatype_of(shape), reinterpret_cast<char*>(reply.storage.data()), &length);
  reply.answer.data_bytes = length;
  return reply;
}

Reply combine(Request& request) {
  const Call& call = request.call();
  REPRISE_CHECK(call.reduction < reductions().size());
  const int error = PMPI_Reduce_local(
      request.section(kSendData).data(), request.section(kReceiveData).data(), call.receive.count,
      datatype_of(call.receive), static_cast<MPI_Op>(reductions()[call.reduction]));
  return {{.error = error, .data_bytes = call.section_bytes[kReceiveData]},
          request.take_bytes(),
          request.offset_of(kReceiveData)};
}

void send_reply(SlotServer& slot, Reply reply) {
  slot.reply(std::as_bytes(std::span(&reply.answer, 1)), std::move(reply.storage), reply.offset,
             reply.offset + reply.answer.data_bytes);
}

}  // namespace

Server::Server(Mailbox& mailbox) : mailbox_(mailbox), agents_(duplicate_world()) {
  // MPI reports here what belongs to no communicator, such as an unknown error code.
  PMPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

void Server::serve(uint32_t doorbell) {
  meet_new_callers();
  bool active = false;
  for (Caller& caller : callers_) active |= attend(caller);
  if (active) last_active_ = Clock::now();
  has_waiting_call_.store(answering(), std::memory_order_relaxed);
  match_posted();
  progress();
  // One caller's request may be what another waits for.
  if (active && callers_.size() > 1) return;

  const auto has_turn = [&] {
    return std::ranges::any_of(callers_, [](const Caller& each) { return each.slot.has_turn(); });
  };
  const MailboxWatch watch(mailbox_, doorbell, has_turn);
  // An application that calls again at once should not wait for what follows.
  if (watch.spin()) return;
  if (answering() || messages_.expecting() || messages_.owing() || messages_.post().sending() ||
      collectives_.post().sending()) {
    return watch.sleep(poll_interval(last_active_));
  }
  // MPI may still owe another rank an acknowledgement, which it sends only when it is called.
  int ignored = 0;
  PMPI_Iprobe(MPI_ANY_SOURCE, 0, agents_, &ignored, MPI_STATUS_IGNORE);
  watch.sleep(50ms);
}

void Server::meet_new_callers() {
  while (callers_.size() < mailbox_.slots_used) {
    callers_.push_back({SlotServer(mailbox_.slots.at(callers_.size()))});
  }
}

bool Server::answering() const {
  return std::ranges::any_of(callers_, [](const Caller& each) { return each.request.has_value(); });
}

bool Server::attend(Caller& caller) {
  std::optional<Request>& request = caller.request;
  const bool is_new = !request;
  if (is_new) {
    std::optional<Storage> bytes = caller.slot.poll();
    if (!bytes) return false;
    request.emplace(std::move(*bytes));
    if (is_collective(*request)) collectives_.enter(*request);
  }
  std::optional<Reply> outcome = attempt(caller);
  if (!outcome && request->call().at_once) outcome = Reply{{.pending = true}};
  if (!outcome && held_ && !is_collective(*request)) outcome = Reply{{.retracted = true}};
  if (!outcome) return is_new;
  send_reply(caller.slot, std::move(*outcome));
  request.reset();
  return true;
}

std::optional<Reply> Server::attempt(Caller& caller) {
  Request& request = *caller.request;
  const Call& call = request.call();
  switch (call.operation) {
    case Operation::kInit:
      unfinished_ = true;
      return Reply{};
    case Operation::kErrorString:
      return error_string(call.tag);
    case Operation::kTypeName:
      return type_name(call.send);
    case Operation::kCombine:
      return combine(request);
    case Operation::kPost:
      messages_.post_receive({call.request, call.communicator, call.peer, call.tag});
      return Reply{};
    case Operation::kComplete:
      return messages_.complete(request);
    case Operation::kCancel:
      messages_.cancel(call.request);
      return Reply{};
    case Operation::kAbandon:
      messages_.abandon(call.request);
      return Reply{};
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
      return finish_collective(caller);
    default:
      return finish_collective(caller);
  }
}

std::optional<Reply> Server::finish_collective(Caller& caller) {
  return collectives_.finish(*caller.request, [&](ByteView in, std::span<std::byte> in_out) {
    return apply(caller.slot, in, in_out);
  });
}

bool Server::apply(SlotServer& slot, ByteView in, std::span<std::byte> in_out) {
  if (orphaned_) return false;
  Storage operands(in.size() + in_out.size());
  std::copy(in_out.begin(), in_out.end(), std::copy(in.begin(), in.end(), operands.data()));
  send_reply(slot, {{.apply = true, .data_bytes = operands.size()}, std::move(operands)});
  const auto has_turn = [&] { return slot.has_turn(); };
  while (!orphaned_) {
    const MailboxWatch watch(mailbox_, mailbox_.doorbell, has_turn);
    if (std::optional<Storage> bytes = slot.poll()) {
      Request applied(std::move(*bytes));
      const ByteView result = applied.section(kSendData);
      REPRISE_CHECK(applied.call().operation == Operation::kApplied &&
                    result.size() == in_out.size());
      std::copy(result.begin(), result.end(), in_out.begin());
      return true;
    }
    if (!watch.spin()) watch.sleep(10ms);
  }
  return false;
}

void Server::set_held(bool held) {
  const std::lock_guard lock(hold_mutex_);
  held_ = held;
}

void Server::match_posted() {
  if (!held_ && messages_.collect_posted()) last_active_ = Clock::now();
  if (!messages_.owing()) return;
  const std::lock_guard lock(hold_mutex_);
  if (!held_) messages_.acknowledge();
}

void Server::progress() {
  messages_.post().progress(false);
  collectives_.post().progress(false);
}

void Server::finish_orphans() {
  for (Caller& caller : callers_) {
    if (caller.request && finish_collective(caller)) caller.request.reset();
  }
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
  if (post.received() > messages || answering()) {
    return Error{fmt::format("rank {} has used MPI since the cut", world_rank())};
  }
  msg::MpiState stored{unfinished_};
  messages_.store(stored);
  state = encode(stored);
  return {};
}

// Takes in all that was sent in this epoch. Nothing more is, so the counts are final.
Status Server::empty_posts(Deadline deadline) {
  const Post& data = messages_.post();
  const Post& notes = collectives_.post();
  const std::vector<uint64_t> data_sent = data.sent();
  const std::vector<uint64_t> notes_sent = notes.sent();
  counts_out_.clear();
  for (size_t rank = 0; rank < data_sent.size(); ++rank) {
    counts_out_.insert(counts_out_.end(), {data_sent[rank], notes_sent[rank]});
  }
  counts_in_.assign(2, 0);
  MPI_Request counted = MPI_REQUEST_NULL;
  PMPI_Ireduce_scatter_block(counts_out_.data(), counts_in_.data(), 2, MPI_UINT64_T, MPI_SUM,
                             agents_, &counted);
  // Another member may already be in a real call, and cannot come here before this rank has made it
  // too.
  REPRISE_TRY(poll_until(deadline, "the other ranks to end the epoch", [&] {
    finish_orphans();
    return completed(counted);
  }));

  // With every note in hand, a barrier that is still incomplete is so for all its members.
  return poll_until(deadline, "the last MPI messages of the epoch", [&] {
    while (messages_.collect(MPI_ANY_SOURCE) || collectives_.collect()) continue;
    finish_orphans();
    return data.received() == counts_in_[0] && notes.received() == counts_in_[1] &&
           !data.sending() && !notes.sending();
  });
}

Status Server::reset(Deadline deadline) {
  meet_new_callers();
  for (Caller& caller : callers_) {
    if (caller.request && !is_collective(*caller.request)) caller.request.reset();
    caller.slot.clear();
  }
  collectives_.fall_silent();
  REPRISE_TRY(empty_posts(deadline));

  for (Caller& caller : callers_) caller.request.reset();
  messages_.load({});
  collectives_.clear();
  messages_.post().restart();
  collectives_.post().restart();
  held_ = false;
  orphaned_ = false;
  unfinished_ = false;

  // No rank may send in the new epoch while another still throws away what it receives.
  MPI_Request step = MPI_REQUEST_NULL;
  PMPI_Ibarrier(agents_, &step);
  return poll_until(deadline, "the other ranks to begin the epoch",
                    [&] { return completed(step); });
}

Status Server::restore(ByteView state) {
  Result<msg::MpiState> decoded =
      state.empty() ? msg::MpiState{} : msg::decode<msg::MpiState>(state);
  if (!decoded) return decoded.error().within("the checkpoint's MPI state");
  // Messages of ranks that have resumed already are still with MPI, so they come after these.
  messages_.load(*decoded);
  unfinished_ = decoded->unfinished;
  return {};
}

}  // namespace reprise::mpi
