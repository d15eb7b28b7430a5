#include "interceptor/mpi/exchange.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <thread>

#include "common/base/result.h"
#include "common/protocol/mpi_mailbox.h"
#include "interceptor/mpi/errors.h"

namespace reprise::interceptor {
namespace {

using Blocks = std::span<const std::span<std::byte>>;

// Only shortens the spin of a retracted call that finds the gate still open.
constexpr std::chrono::milliseconds kRetryPause{1};

// A slot of the mailbox, for the length of one exchange. The agent watches all that have been
// used, so the first free one is taken.
class OwnSlot {
 public:
  OwnSlot() {
    if (in_reduction_function) {
      refuse("an MPI call that communicates, inside a reduction function",
             "make it outside the function");
    }
    while (taken[index_].exchange(true, std::memory_order_acquire)) {
      if (++index_ < taken.size()) continue;
      refuse("more than " + std::to_string(taken.size()) + " threads in MPI calls at once",
             "use fewer threads, or non-blocking calls");
    }
  }
  OwnSlot(const OwnSlot&) = delete;
  OwnSlot& operator=(const OwnSlot&) = delete;
  ~OwnSlot() { taken[index_].store(false, std::memory_order_release); }

  [[nodiscard]] uint32_t index() const { return index_; }

 private:
  static inline constinit std::array<std::atomic<bool>, mpi::Mailbox::kSlots> taken{};
  uint32_t index_ = 0;
};

// The pieces of a request, which stay where the application has them.
class RequestParts {
 public:
  explicit RequestParts(const mpi::Call& call) : call_(call) {
    parts_.reserve(1 + 2 * mpi::kSections);
    parts_.push_back(std::as_bytes(std::span(&call_, 1)));
  }
  RequestParts(const RequestParts&) = delete;
  RequestParts& operator=(const RequestParts&) = delete;

  // Sections come in their order, each at most once.
  template <typename Pieces>
  void add(mpi::Section section, const Pieces& pieces) {
    static constexpr std::array<std::byte, mpi::kSectionAlignment> kPadding{};
    uint64_t& size = call_.section_bytes[section];
    for (const ByteView piece : pieces) {
      parts_.push_back(piece);
      size += piece.size();
    }
    parts_.push_back(ByteView(kPadding).first(round_up(size, kPadding.size()) - size));
  }
  void add_numbers(mpi::Section section, const std::vector<int>& numbers) {
    add(section, std::array{std::as_bytes(std::span(numbers))});
  }

  [[nodiscard]] std::span<const ByteView> parts() const { return parts_; }

 private:
  mpi::Call call_;
  std::vector<ByteView> parts_;
};

// A buffer of a collective, as the agent passes it to MPI.
class Staged {
 public:
  Staged(const MpiBuffer& buffer, const std::optional<Reduction>& reduction) {
    shape.in_place = buffer.in_place;
    if (!buffer.type) return;
    // Elements that are only moved go as bytes, unless MPI can take them as they are.
    const bool as_bytes = !reduction && !(buffer.type->number && buffer.type->dense());
    const int64_t scale = as_bytes ? buffer.type->size_bytes : 1;
    const int count = narrowed(buffer.count * scale);
    shape = reduction ? reduction->shape(count)
                      : mpi::BufferShape{*(as_bytes ? datatype(byte_type()) : buffer.type)->number,
                                         count};
    int64_t offset = 0;
    for (const int64_t block : buffer.counts) {
      // The agent puts the blocks end to end, and MPI takes their offsets as ints.
      offset = int64_t{narrowed(offset)} + counts.emplace_back(narrowed(block * scale));
    }
    for (const Block& given : buffer.blocks) {
      const Block block = reduction ? reduction->operand(given) : given;
      const auto direct = block.direct();
      blocks.push_back(direct ? *direct : copies_.emplace_back(block, block.pack()).second);
    }
  }

  void write_back() const {
    for (const auto& [block, packed] : copies_) block.unpack(packed);
  }

  mpi::BufferShape shape{};
  std::vector<int> counts;
  std::vector<std::span<std::byte>> blocks;

 private:
  static int narrowed(int64_t count) {
    if (count > INT_MAX) {
      refuse("an MPI collective whose counts, or packed bytes, add up to more than INT_MAX",
             "split the call");
    }
    return static_cast<int>(count);
  }

  std::vector<std::pair<Block, Bytes>> copies_;
};

// One request, and the reading of its answer.
class Exchange {
 public:
  Exchange(const Pass& pass, const RequestParts& request) {
    const std::span<std::byte> memory = pass.mpi_mailbox();
    REPRISE_CHECK(memory.size() >= sizeof(mpi::Mailbox));
    mailbox_ = reinterpret_cast<mpi::Mailbox*>(memory.data());
    send(request);
  }

  void read(Blocks out) {
    uint64_t left = answer.data_bytes;
    for (const std::span<std::byte> block : out) {
      const size_t size = std::min<uint64_t>(left, block.size());
      client_->read(block.first(size));
      left -= size;
    }
  }

  // Answers an answer with `apply`. Other ranks are inside the call, so it cannot be given up.
  void apply(const Reduction& reduction) noexcept {
    Bytes in(answer.data_bytes / 2);
    Bytes in_out(in.size());
    read(std::array{std::span(in), std::span(in_out)});
    in_reduction_function = true;
    reduction.combine(in, in_out);
    in_reduction_function = false;
    RequestParts result({.operation = mpi::Operation::kApplied});
    result.add(mpi::kSendData, std::array{ByteView(in_out)});
    send(result);
  }

  mpi::Answer answer{};

 private:
  void send(const RequestParts& request) {
    client_.emplace(*mailbox_, slot_.index(), request.parts());
    client_->read(std::as_writable_bytes(std::span(&answer, 1)));
  }

  OwnSlot slot_;
  mpi::Mailbox* mailbox_;
  std::optional<mpi::MailboxClient> client_;
};

mpi::Answer ask(const RequestParts& request,
                FunctionRef<std::span<std::byte>(const mpi::Answer&)> place) {
  for (;;) {
    {
      const Pass pass;
      Exchange exchange(pass, request);
      if (exchange.answer.data_bytes != 0) exchange.read(std::array{place(exchange.answer)});
      if (!exchange.answer.retracted) return exchange.answer;
    }
    const int saved_errno = errno;
    std::this_thread::sleep_for(kRetryPause);
    errno = saved_errno;
  }
}

void carry_through(const Pass& pass, const RequestParts& request, const Collective& collective,
                   Blocks out) {
  Exchange exchange(pass, request);
  while (exchange.answer.apply) exchange.apply(*collective.reduction);
  while (exchange.answer.spoilt) std::this_thread::sleep_for(std::chrono::seconds(1));
  if (!collective.read_only) exchange.read(out);
  require(exchange.answer.error == MPI_SUCCESS, exchange.answer.error);
}

}  // namespace

mpi::Answer ask_agent(const mpi::Call& call, ByteView data) {
  return ask_agent(call, data, [](const mpi::Answer&) { return Block(); });
}

mpi::Answer ask_agent(const mpi::Call& call, ByteView data,
                      FunctionRef<Block(const mpi::Answer&)> target) {
  RequestParts request(call);
  request.add(mpi::kSendData, std::array{data});
  Block block;
  Bytes packed;
  const mpi::Answer answer = ask(request, [&](const mpi::Answer& coming) {
    block = target(coming);
    if (const auto direct = block.direct()) return *direct;
    packed.resize(std::min(coming.data_bytes, block.size_bytes()));
    return std::span(packed);
  });
  block.unpack(packed);
  return answer;
}

std::string ask_for_text(const mpi::Call& call) {
  std::string text;
  ask(RequestParts(call), [&](const mpi::Answer& answer) {
    text.resize(answer.data_bytes);
    return std::as_writable_bytes(std::span(text));
  });
  return text;
}

void combine_in_agent(const mpi::Call& call, ByteView in, std::span<std::byte> in_out) {
  RequestParts request(call);
  request.add(mpi::kSendData, std::array{in});
  request.add(mpi::kReceiveData, std::array{in_out});
  const int error = ask(request, [&](const mpi::Answer&) { return in_out; }).error;
  require(error == MPI_SUCCESS, error);
}

void run_collective(MpiCommunicator& communicator, const Collective& collective) {
  require(collective.root >= 0 && collective.root < communicator.size(), MPI_ERR_ROOT);
  CallSpan::note_collective(communicator.key, communicator.collectives);
  for (const Block& block :
       (collective.receive.blocks.empty() ? collective.send : collective.receive).blocks)
    CallSpan::note_bytes(block.size_bytes());
  const Staged send(collective.send, collective.reduction);
  // Also when it is no input: whatever MPI leaves unwritten must come back as it was.
  const Staged receive(collective.receive, collective.reduction);
  RequestParts request({.operation = collective.operation,
                        .communicator = communicator.key,
                        .threads = thread_level() == MPI_THREAD_MULTIPLE,
                        .sequence = communicator.collectives++,
                        .root = collective.root,
                        .reduction = collective.reduction ? collective.reduction->number() : 0,
                        .send = send.shape,
                        .receive = receive.shape});
  request.add_numbers(mpi::kMembers, communicator.members);
  request.add_numbers(mpi::kSendCounts, send.counts);
  request.add_numbers(mpi::kReceiveCounts, receive.counts);
  request.add(mpi::kSendData, send.blocks);
  request.add(mpi::kReceiveData, receive.blocks);

  const CountedCall counted{communicator.key, static_cast<uint32_t>(communicator.size())};
  carry_through(counted.members == 1 ? Pass() : Pass(std::span(&counted, 1)), request, collective,
                receive.blocks);
  if (!collective.read_only) receive.write_back();
}

std::string mpi_error_text(int code) {
  return ask_for_text({.operation = mpi::Operation::kErrorString, .tag = code});
}

}  // namespace reprise::interceptor
