#include "agent/mpi/collectives.h"

#include <climits>
#include <cstring>

#include "common/base/log.h"
#include "common/base/result.h"
#include "common/protocol/mpi_handles.h"

namespace reprise::mpi {
namespace {

// One buffer of a call, as MPI's arguments.
struct Buffer {
  Buffer(Request& request, const BufferShape& shape, Section data_section, Section counts_section)
      : data(shape.in_place ? MPI_IN_PLACE : request.section(data_section).data()),
        count(shape.count),
        counts(request.numbers(counts_section).data()) {
    REPRISE_CHECK(shape.datatype < datatypes().size());
    type = static_cast<MPI_Datatype>(datatypes()[shape.datatype].handle);
    int64_t next = 0;
    for (const int block : request.numbers(counts_section)) {
      REPRISE_CHECK(next <= INT_MAX);
      offsets.push_back(static_cast<int>(next));
      next += block;
    }
  }

  void* data;
  int count;
  const int* counts;
  std::vector<int> offsets;
  MPI_Datatype type;
};

// The application's own function as an operation, on elements that are only bytes here. MPI then
// combines them in the order that it would have chosen for the application.
class OwnReduction {
 public:
  OwnReduction(const Call& call, const Collectives::Apply& apply)
      : apply_(apply), element_bytes_(call.receive.opaque_bytes) {
    PMPI_Type_contiguous(call.receive.opaque_bytes, MPI_BYTE, &type);
    PMPI_Type_commit(&type);
    PMPI_Op_create(&combine, call.reduction == kCommutativeFunction, &op);
    current = this;
  }
  OwnReduction(const OwnReduction&) = delete;
  OwnReduction& operator=(const OwnReduction&) = delete;
  ~OwnReduction() {
    PMPI_Op_free(&op);
    PMPI_Type_free(&type);
  }

  // Collective. A member whose application has died finishes the call without combining, and the
  // applications of the others may live long enough to print what came of that.
  bool spoilt_anywhere(MPI_Comm comm) {
    PMPI_Allreduce(MPI_IN_PLACE, &spoilt_, 1, MPI_INT, MPI_MAX, comm);
    return spoilt_ != 0;
  }

  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Op op = MPI_OP_NULL;

 private:
  static void combine(void* in, void* in_out, int* count, MPI_Datatype* /*type*/) {
    const size_t size = *count * current->element_bytes_;
    if (size == 0) return;
    if (!current->apply_({static_cast<std::byte*>(in), size},
                         {static_cast<std::byte*>(in_out), size})) {
      current->spoilt_ = 1;
    }
  }

  // MPI passes a function no context.
  static inline OwnReduction* current = nullptr;
  const Collectives::Apply& apply_;
  size_t element_bytes_;
  int spoilt_ = 0;
};

int call_mpi(Request& request, MPI_Comm comm, const std::optional<OwnReduction>& own) {
  const Call& call = request.call();
  Buffer in(request, call.send, kSendData, kSendCounts);
  Buffer out(request, call.receive, kReceiveData, kReceiveCounts);
  // An empty section starts where the next does, and MPI rejects buffers that look aliased.
  std::byte nothing{};
  if (!call.send.in_place && call.section_bytes[kSendData] == 0) in.data = &nothing;
  if (own) out.type = own->type;
  auto* const op = own ? own->op : static_cast<MPI_Op>(reductions()[call.reduction]);
  const int root = call.root;

  switch (call.operation) {
    case Operation::kBcast:
      return PMPI_Bcast(out.data, out.count, out.type, root, comm);
    case Operation::kReduce:
      return PMPI_Reduce(in.data, out.data, out.count, out.type, op, root, comm);
    case Operation::kAllreduce:
      return PMPI_Allreduce(in.data, out.data, out.count, out.type, op, comm);
    case Operation::kScan:
      return PMPI_Scan(in.data, out.data, out.count, out.type, op, comm);
    case Operation::kExscan:
      return PMPI_Exscan(in.data, out.data, out.count, out.type, op, comm);
    case Operation::kReduceScatter:
      return PMPI_Reduce_scatter(in.data, out.data, out.counts, out.type, op, comm);
    case Operation::kReduceScatterBlock:
      return PMPI_Reduce_scatter_block(in.data, out.data, out.count, out.type, op, comm);
    case Operation::kGather:
      return PMPI_Gather(in.data, in.count, in.type, out.data, out.count, out.type, root, comm);
    case Operation::kGatherv:
      return PMPI_Gatherv(in.data, in.count, in.type, out.data, out.counts, out.offsets.data(),
                          out.type, root, comm);
    case Operation::kScatter:
      return PMPI_Scatter(in.data, in.count, in.type, out.data, out.count, out.type, root, comm);
    case Operation::kScatterv:
      return PMPI_Scatterv(in.data, in.counts, in.offsets.data(), in.type, out.data, out.count,
                           out.type, root, comm);
    case Operation::kAllgather:
      return PMPI_Allgather(in.data, in.count, in.type, out.data, out.count, out.type, comm);
    case Operation::kAllgatherv:
      return PMPI_Allgatherv(in.data, in.count, in.type, out.data, out.counts, out.offsets.data(),
                             out.type, comm);
    case Operation::kAlltoall:
      return PMPI_Alltoall(in.data, in.count, in.type, out.data, out.count, out.type, comm);
    case Operation::kAlltoallv:
      return PMPI_Alltoallv(in.data, in.counts, in.offsets.data(), in.type, out.data, out.counts,
                            out.offsets.data(), out.type, comm);
    default:
      check_failed("the operation is a collective", __FILE__, __LINE__);
  }
}

}  // namespace

void Collectives::enter(Request& request) {
  const Call& call = request.call();
  const Note note{call.communicator, call.sequence, Note::kEntry,
                  call.operation,    call.root,     call.threads};
  tell_others(request, note);
  count(note);
}

std::optional<Reply> Collectives::finish(Request& request, Apply apply) {
  const Call& call = request.call();
  const size_t members = request.numbers(kMembers).size();
  const auto barrier = barriers_.find({call.communicator, call.sequence});
  while (barrier->second.entered < members) {
    if (!collect()) return std::nullopt;
  }
  const bool agreed = barrier->second.agreed;
  const bool only_waits =
      call.operation == Operation::kBarrier || call.operation == Operation::kFinalize;
  if (agreed && !only_waits && members > 1 && barrier->second.threads) {
    while (!has_turn(request, barrier->second)) {
      if (!collect()) return std::nullopt;
    }
  }
  barriers_.erase(barrier);
  if (!agreed) {
    // Made for real, such calls could block the agents for good.
    say("rank {}: the members of a communicator differ in their collective call or its root",
        rank_);
    return Reply{{.error = MPI_ERR_OTHER}};
  }
  if (only_waits) return Reply{};
  MPI_Comm comm = communicator_for(request);
  std::optional<OwnReduction> own;
  if (call.reduction >= reductions().size()) own.emplace(call, apply);
  Reply reply{
      {.error = call_mpi(request, comm, own), .data_bytes = call.section_bytes[kReceiveData]}};
  reply.answer.spoilt = own && own->spoilt_anywhere(comm);
  reply.offset = request.offset_of(kReceiveData);
  reply.storage = request.take_bytes();
  return reply;
}

bool Collectives::collect() {
  const std::optional<Post::Parcel> parcel = post_.receive(MPI_ANY_SOURCE);
  if (!parcel) return false;
  Note note{};
  std::memcpy(&note, parcel->bytes.data(), sizeof note);
  const Lineup::Key key{note.communicator, note.sequence};
  if (note.kind == Note::kEntry) count(note);
  if (note.kind == Note::kProposal) lineup_.hear_proposal(key, note.place);
  if (note.kind == Note::kCommitment) lineup_.hear_commitment(key);
  return true;
}

void Collectives::free(uint64_t communicator) {
  if (auto node = communicators_.extract(communicator)) PMPI_Comm_free(&node.mapped());
}

void Collectives::clear() {
  // They carry only collectives that all members finish, so nothing is left in flight on them.
  while (!communicators_.empty()) free(communicators_.begin()->first);
  barriers_.clear();
  lineup_ = {};
  silent_ = false;
}

void Collectives::tell_others(Request& request, const Note& note) {
  for (const int member : request.numbers(kMembers)) {
    if (member != rank_) post_.send(member, Storage(std::as_bytes(std::span(&note, 1))), 0);
  }
}

bool Collectives::has_turn(Request& request, Barrier& barrier) {
  const Lineup::Key key{request.call().communicator, request.call().sequence};
  if (silent_) return lineup_.take(key);
  if (!std::exchange(barrier.proposed, true)) {
    const uint64_t place = lineup_.propose(key, barrier.entered);
    tell_others(request, {.communicator = key.first,
                          .sequence = key.second,
                          .kind = Note::kProposal,
                          .place = place});
  }
  if (lineup_.commit(key)) tell_others(request, {key.first, key.second, Note::kCommitment});
  return lineup_.take(key);
}

void Collectives::count(const Note& note) {
  Barrier& barrier =
      barriers_.try_emplace({note.communicator, note.sequence}, Barrier{note}).first->second;
  ++barrier.entered;
  barrier.threads |= note.threads;
  if (note.operation != barrier.first.operation || note.root != barrier.first.root) {
    barrier.agreed = false;
  }
}

// All members make it at the same call: their first on it in this epoch.
MPI_Comm Collectives::communicator_for(Request& request) {
  const auto [entry, is_new] = communicators_.try_emplace(request.call().communicator);
  MPI_Comm& communicator = entry->second;
  if (!is_new) return communicator;

  const std::span<const int> members = request.numbers(kMembers);
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  PMPI_Group_incl(world, static_cast<int>(members.size()), members.data(), &group);
  REPRISE_CHECK(PMPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &communicator) == MPI_SUCCESS);
  PMPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  return communicator;
}

}  // namespace reprise::mpi
