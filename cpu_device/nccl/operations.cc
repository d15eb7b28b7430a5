#include "cpu_device/nccl/operations.h"

#include <algorithm>
#include <deque>

#include "cpu_device/nccl/reduce.h"
#include "cpu_device/shared/entry.h"

namespace reprise::cpu {
namespace {

using Kind = Request::Kind;
using Direction = Transfer::Direction;
using Buffer = std::span<std::byte>;

// A larger all-reduce is split between the ranks: two rounds, but far fewer bytes.
constexpr size_t kSingleRoundBytes = 64 * kKiB;

// What both ends of a message must agree on.
struct Header {
  uint64_t size_bytes = 0;
  Kind kind = Kind::kSend;
  ncclDataType_t type = ncclInt8;
  ncclRedOp_t op = ncclSum;
  int root = 0;
};

size_t size_of(const Request& request) { return request.count * element_bytes(request.type); }

DeviceAddress on_device(const void* pointer) {
  return DeviceAddress{reinterpret_cast<uint64_t>(pointer)};
}

// Messages that move at the same time. Each end of each sends a header, so that neither finishes
// alone.
class Round {
 public:
  void add(int peer, Lane lane, const Header& header, Buffer outgoing, Buffer incoming) {
    auto& [ours, theirs] = headers_.emplace_back(header, Header{});
    const Buffer our_bytes = std::as_writable_bytes(std::span(&ours, 1));
    transfers_.push_back({Direction::kOut, peer, lane, our_bytes});
    transfers_.push_back({Direction::kOut, peer, lane, outgoing});
    transfers_.push_back(
        {Direction::kIn, peer, lane, std::as_writable_bytes(std::span(&theirs, 1)), our_bytes});
    transfers_.push_back({Direction::kIn, peer, lane, incoming});
  }

  Failure run(Mesh& mesh, const std::function<bool()>& should_stop) const {
    const Mesh::Outcome outcome = mesh.exchange(transfers_, should_stop);
    if (outcome == Mesh::Outcome::kDone) return kNoFailure;
    if (outcome == Mesh::Outcome::kStopped) return kStopped;
    return outcome == Mesh::Outcome::kPeerLost ? kPeerLost : kRanksDisagree;
  }

 private:
  std::deque<std::pair<Header, Header>> headers_;
  std::vector<Transfer> transfers_;
};

class Runner {
 public:
  Runner(Mesh& mesh, DriverLink& link, const std::function<bool()>& should_stop)
      : mesh_(mesh), link_(link), should_stop_(should_stop) {}

  Failure collective(const Request& request) {
    const size_t size = size_of(request);
    const Kind kind = request.kind;
    if (kind == Kind::kAllReduce && size > kSingleRoundBytes) return split_all_reduce(request);

    const bool one_sender = kind == Kind::kBroadcast || kind == Kind::kScatter;
    const bool one_receiver = kind == Kind::kReduce || kind == Kind::kGather;
    const bool scatters =
        kind == Kind::kReduceScatter || kind == Kind::kScatter || kind == Kind::kAllToAll;
    const auto sends = [&](int rank) { return !one_sender || rank == request.other; };
    const auto receives = [&](int rank) { return !one_receiver || rank == request.other; };
    const int me = mesh_.rank();

    Bytes input(sends(me) ? size * (scatters ? mesh_.size() : 1) : 0);
    Bytes parts(receives(me) ? size * (one_sender ? 1 : mesh_.size()) : 0);
    RETURN_IF_FAILED(read(request, input));
    const auto outgoing = [&](int to) {
      if (!sends(me) || !receives(to)) return Buffer();
      return Buffer(input).subspan(scatters ? to * size : 0, size);
    };
    const auto incoming = [&](int from) {
      if (!sends(from) || !receives(me)) return Buffer();
      return Buffer(parts).subspan(one_sender ? 0 : from * size, size);
    };
    RETURN_IF_FAILED(all_to_all(request, outgoing, incoming));

    if (!receives(me)) return kNoFailure;
    if (kind != Kind::kAllReduce && kind != Kind::kReduce && kind != Kind::kReduceScatter) {
      return write(request, parts);
    }
    const Buffer result = Buffer(input).first(size);
    reduce(request.type, request.op, parts, result);
    return write(request, result);
  }

  Failure point_to_point(std::span<const Request> requests) {
    std::vector<Bytes> buffers(requests.size());
    std::deque<Buffer> sent_to_self;
    std::deque<Buffer> received_from_self;
    Round round;
    for (size_t i = 0; i < requests.size(); ++i) {
      const Request& request = requests[i];
      if (!request.is_point_to_point()) continue;
      Bytes& buffer = buffers[i];
      buffer.resize(size_of(request));
      const bool sends = request.kind == Kind::kSend;
      if (sends) RETURN_IF_FAILED(read(request, buffer));
      if (request.other == mesh_.rank()) {
        (sends ? sent_to_self : received_from_self).emplace_back(buffer);
      } else if (sends) {
        round.add(request.other, Lane::kSend, {buffer.size()}, buffer, {});
      } else {
        round.add(request.other, Lane::kReceive, {buffer.size()}, {}, buffer);
      }
    }
    RETURN_IF_FAILED(deliver(sent_to_self, received_from_self));
    RETURN_IF_FAILED(round.run(mesh_, should_stop_));
    for (size_t i = 0; i < requests.size(); ++i) {
      if (requests[i].kind == Kind::kReceive) RETURN_IF_FAILED(write(requests[i], buffers[i]));
    }
    return kNoFailure;
  }

 private:
  using BufferFor = std::function<Buffer(int rank)>;

  static Failure deliver(const std::deque<Buffer>& sent, const std::deque<Buffer>& received) {
    if (sent.size() != received.size()) return kRanksDisagree;
    for (size_t i = 0; i < sent.size(); ++i) {
      if (sent[i].size() != received[i].size()) return kRanksDisagree;
      std::copy(sent[i].begin(), sent[i].end(), received[i].begin());
    }
    return kNoFailure;
  }

  Failure read(const Request& request, Buffer to) {
    if (link_.read(on_device(request.input), to) != CUDA_SUCCESS) return kBadAddress;
    return request.factor ? scale(*request.factor, to) : kNoFailure;
  }

  Failure scale(Factor factor, Buffer input) {
    const Buffer scalar =
        std::as_writable_bytes(std::span(&factor.bits, 1)).first(element_bytes(factor.type));
    if (factor.on_device != nullptr &&
        link_.read(on_device(factor.on_device), scalar) != CUDA_SUCCESS) {
      return kBadAddress;
    }
    Bytes parts(input.begin(), input.end());
    while (parts.size() < 2 * input.size()) parts.insert(parts.end(), scalar.begin(), scalar.end());
    reduce(factor.type, ncclProd, parts, input);
    return kNoFailure;
  }

  Failure write(const Request& request, ByteView from) {
    return link_.write(on_device(request.output), from) == CUDA_SUCCESS ? kNoFailure : kBadAddress;
  }

  Failure all_to_all(const Request& request, const BufferFor& outgoing, const BufferFor& incoming) {
    const Header header{size_of(request), request.kind, request.type, request.op, request.other};
    Round round;
    for (int peer = 0; peer < mesh_.size(); ++peer) {
      const Buffer out = outgoing(peer);
      const Buffer in = incoming(peer);
      if (peer != mesh_.rank()) {
        round.add(peer, Lane::kCollective, header, out, in);
      } else if (in.data() != out.data()) {
        std::copy(out.begin(), out.end(), in.begin());
      }
    }
    return round.run(mesh_, should_stop_);
  }

  // Each rank reduces one slice, and then hands it to the others.
  Failure split_all_reduce(const Request& request) {
    Bytes data(size_of(request));
    RETURN_IF_FAILED(read(request, data));
    const auto slice = [&](int rank) {
      const auto start = [&](int of) {
        return request.count * of / mesh_.size() * element_bytes(request.type);
      };
      return Buffer(data).subspan(start(rank), start(rank + 1) - start(rank));
    };
    const Buffer mine = slice(mesh_.rank());
    Bytes parts(mine.size() * mesh_.size());
    RETURN_IF_FAILED(all_to_all(request, slice, [&](int from) {
      return Buffer(parts).subspan(from * mine.size(), mine.size());
    }));
    reduce(request.type, request.op, parts, mine);
    RETURN_IF_FAILED(all_to_all(request, [&](int /*to*/) { return mine; }, slice));
    return write(request, data);
  }

  Mesh& mesh_;
  DriverLink& link_;
  const std::function<bool()>& should_stop_;
};

}  // namespace

Failure run_group(std::span<const Request> requests, Mesh& mesh, DriverLink& link,
                  const std::function<bool()>& should_stop) {
  Runner runner(mesh, link, should_stop);
  bool ran_point_to_point = false;
  for (const Request& request : requests) {
    if (!request.is_point_to_point()) {
      RETURN_IF_FAILED(runner.collective(request));
    } else if (!std::exchange(ran_point_to_point, true)) {
      RETURN_IF_FAILED(runner.point_to_point(requests));
    }
  }
  return kNoFailure;
}

}  // namespace reprise::cpu
