#include "interceptor/mpi/exchange.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <thread>

#include "common/base/result.h"
#include "common/protocol/mpi_mailbox.h"
#include "interceptor/mpi/errors.h"

namespace reprise::interceptor {
namespace {

using Blocks = std::span<const std::span<std::byte>>;

// Only shortens the spin of a retracted call that finds the gate still open.
constexpr std::chrono::milliseconds kRetryPause{1};

constinit std::atomic<bool> mailbox_in_use = false;

// The pieces of a request, which stay where the application has them.
class RequestParts {
 public:
  explicit RequestParts(const mpi::Call& call) : call_(call) {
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

mpi::Answer exchange(const Pass& pass, const RequestParts& request, Blocks out) {
  if (mailbox_in_use.exchange(true)) {
    refuse("calling MPI from several threads at once",
           "make the calls one at a time, as MPI_THREAD_SERIALIZED asks");
  }
  const std::span<std::byte> memory = pass.mpi_mailbox();
  REPRISE_CHECK(memory.size() >= sizeof(mpi::Mailbox));
  mpi::MailboxClient client(*reinterpret_cast<mpi::Mailbox*>(memory.data()), request.parts());
  mpi::Answer answer{};
  client.read(std::as_writable_bytes(std::span(&answer, 1)));
  uint64_t left = answer.data_bytes;
  for (const std::span<std::byte> block : out) {
    const size_t size = std::min<uint64_t>(left, block.size());
    client.read(block.first(size));
    left -= size;
  }
  mailbox_in_use = false;
  return answer;
}

}  // namespace

mpi::Answer ask_agent(const mpi::Call& call, ByteView data, std::span<std::byte> out) {
  RequestParts request(call);
  request.add(mpi::kSendData, std::array{data});
  for (;;) {
    const mpi::Answer answer = exchange(Pass(), request, Blocks(&out, 1));
    if (!answer.retracted) return answer;
    const int saved_errno = errno;
    std::this_thread::sleep_for(kRetryPause);
    errno = saved_errno;
  }
}

void run_collective(Communicator& communicator, const Collective& collective) {
  require(collective.root >= 0 && collective.root < communicator.size(), MPI_ERR_ROOT);
  RequestParts request({.operation = collective.operation,
                        .communicator = communicator.key,
                        .sequence = communicator.collectives++,
                        .root = collective.root,
                        .reduction = collective.reduction,
                        .send = collective.send.shape,
                        .receive = collective.receive.shape});
  request.add_numbers(mpi::kMembers, communicator.members);
  request.add_numbers(mpi::kSendCounts, collective.send.counts);
  request.add_numbers(mpi::kReceiveCounts, collective.receive.counts);
  request.add(mpi::kSendData, collective.send.blocks);
  // Also when it is no input: whatever MPI leaves unwritten must come back as it was.
  request.add(mpi::kReceiveData, collective.receive.blocks);

  const Blocks out = collective.read_only ? Blocks() : collective.receive.blocks;
  const CountedCall counted{communicator.key, static_cast<uint32_t>(communicator.size())};
  const mpi::Answer answer = counted.members == 1
                                 ? exchange(Pass(), request, out)
                                 : exchange(Pass(std::span(&counted, 1)), request, out);
  require(answer.error == MPI_SUCCESS, answer.error);
}

std::string mpi_error_text(int code) {
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  const mpi::Answer answer = ask_agent({.operation = mpi::Operation::kErrorString, .tag = code}, {},
                                       std::as_writable_bytes(std::span(text)));
  text.resize(answer.data_bytes);
  return text;
}

}  // namespace reprise::interceptor
