// NCCL on three ranks, each a thread with its own device. programs_test.cc has ranks as processes.

#include <nccl.h>

#include <bit>
#include <functional>
#include <thread>

#include "tests/cpu_device/fixture.h"

namespace reprise::cpu_test {
namespace {

using Nccl = DeviceTest;
using Ints = std::vector<int>;

struct Rank {
  int number;
  ncclComm_t comm;
  CUstream stream;
};

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

void on_all_ranks(const std::function<void(const Rank&)>& body) {
  ncclUniqueId id;
  EXPECT_OK(ncclGetUniqueId(&id));
  std::vector<std::jthread> threads(kDevices);
  for (int number = 0; number < kDevices; ++number) {
    threads[number] = std::jthread([&, number] {
      use_device(number);
      Rank rank{number, nullptr, make_stream()};
      EXPECT_OK(ncclCommInitRank(&rank.comm, kDevices, id, number));
      body(rank);
      EXPECT_OK(ncclCommDestroy(rank.comm));
    });
  }
}

struct Bfloat16 {
  explicit Bfloat16(int value = 0) : bits(std::bit_cast<uint32_t>(1.0F * value) >> 16) {}
  bool operator==(const Bfloat16&) const = default;
  uint16_t bits;
};

template <typename T>
void check_reductions(const Rank& rank, ncclDataType_t type) {
  constexpr int kInputs[kDevices] = {5, 1, 6};
  const std::pair<ncclRedOp_t, int> expected[] = {
      {ncclSum, 12}, {ncclProd, 30}, {ncclMin, 1}, {ncclMax, 6}, {ncclAvg, 4}};
  for (const auto& [op, result] : expected) {
    const CUdeviceptr data = upload(std::vector(5, static_cast<T>(kInputs[rank.number])));
    EXPECT_OK(ncclAllReduce(pointer(data), pointer(data), 5, type, op, rank.comm, rank.stream));
    EXPECT_TRUE(download<T>(data, 5) == std::vector(5, static_cast<T>(result)))
        << "type " << type << ", operation " << op;
  }
}

TEST_F(Nccl, ReducesEveryTypeWithEveryOperation) {
  on_all_ranks([](const Rank& rank) {
    check_reductions<int8_t>(rank, ncclInt8);
    check_reductions<uint8_t>(rank, ncclUint8);
    check_reductions<int32_t>(rank, ncclInt32);
    check_reductions<uint32_t>(rank, ncclUint32);
    check_reductions<int64_t>(rank, ncclInt64);
    check_reductions<uint64_t>(rank, ncclUint64);
    check_reductions<_Float16>(rank, ncclFloat16);
    check_reductions<Bfloat16>(rank, ncclBfloat16);
    check_reductions<float>(rank, ncclFloat32);
    check_reductions<double>(rank, ncclFloat64);
  });
}

TEST_F(Nccl, SumsInRankOrderAtEverySize) {
  const auto input = [](int rank, size_t i) { return 1.0F / static_cast<float>(1 + i + 7 * rank); };
  on_all_ranks([&](const Rank& rank) {
    for (const size_t count : {100, 300'001}) {
      std::vector<float> mine(count);
      std::vector<float> expected(count);
      for (size_t i = 0; i < count; ++i) {
        mine[i] = input(rank.number, i);
        expected[i] = input(0, i) + input(1, i) + input(2, i);
      }
      const CUdeviceptr data = upload(mine);
      EXPECT_OK(ncclAllReduce(pointer(data), pointer(data), count, ncclFloat, ncclSum, rank.comm,
                              rank.stream));
      EXPECT_TRUE(download<float>(data, count) == expected);
    }
  });
}

TEST_F(Nccl, MovesEachPartToItsPlace) {
  on_all_ranks([](const Rank& rank) {
    const auto [me, comm, stream] = rank;
    void* in = pointer(upload<int>({10 * me, 10 * me + 1, 10 * me + 2}));
    const CUdeviceptr out = upload<int>({-1, -1, -1});
    const auto take = [&] {
      const Ints result = download<int>(out, 3);
      EXPECT_OK(cuMemsetD32(out, -1, 3));
      return result;
    };
    const Ints untouched{-1, -1, -1};
    EXPECT_OK(ncclBroadcast(in, pointer(out), 3, ncclInt, 1, comm, stream));
    EXPECT_EQ(take(), Ints({10, 11, 12}));
    EXPECT_OK(ncclReduce(in, pointer(out), 3, ncclInt, ncclSum, 2, comm, stream));
    EXPECT_EQ(take(), me == 2 ? Ints({30, 33, 36}) : untouched);
    EXPECT_OK(ncclReduceScatter(in, pointer(out), 1, ncclInt, ncclSum, comm, stream));
    EXPECT_EQ(take(), Ints({30 + 3 * me, -1, -1}));
    EXPECT_OK(ncclAllGather(in, pointer(out), 1, ncclInt, comm, stream));
    EXPECT_EQ(take(), Ints({0, 10, 20}));
    EXPECT_OK(ncclGather(in, pointer(out), 1, ncclInt, 0, comm, stream));
    EXPECT_EQ(take(), me == 0 ? Ints({0, 10, 20}) : untouched);
    EXPECT_OK(ncclScatter(in, pointer(out), 1, ncclInt, 2, comm, stream));
    EXPECT_EQ(take(), Ints({20 + me, -1, -1}));
    EXPECT_OK(ncclAlltoAll(in, pointer(out), 1, ncclInt, comm, stream));
    EXPECT_EQ(take(), Ints({me, 10 + me, 20 + me}));
    EXPECT_EQ(ncclBcast(in, 1, ncclInt, kDevices, comm, stream), ncclInvalidArgument);
  });
}

TEST_F(Nccl, SendsAndReceivesOfAGroupMoveTogether) {
  constexpr size_t kCount = 200'000;  // More than a socket holds.
  on_all_ranks([](const Rank& rank) {
    const CUdeviceptr in = upload(Ints(kCount, rank.number));
    const CUdeviceptr out = upload(Ints(kCount * kDevices));
    Ints expected;
    EXPECT_OK(ncclGroupStart());
    for (int peer = 0; peer < kDevices; ++peer) {
      EXPECT_OK(ncclSend(pointer(in), kCount, ncclInt, peer, rank.comm, rank.stream));
      EXPECT_OK(ncclRecv(pointer(out + peer * kCount * sizeof(int)), kCount, ncclInt, peer,
                         rank.comm, nullptr));
      expected.insert(expected.end(), kCount, peer);
    }
    EXPECT_OK(ncclGroupEnd());
    EXPECT_TRUE(download<int>(out, expected.size()) == expected);
  });
}

// Two ranks that one thread drives.
class NcclPair : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    resources_before = outside_resources();
    EXPECT_OK(ncclCommInitAll(comms, 2, nullptr));
    for (const int rank : {1, 0}) {
      use_device(rank);
      streams[rank] = make_stream();
      data[rank] = upload<int>({rank + 1, 0});
    }
  }

  ncclResult_t all_reduce(int rank, size_t count = 1) {
    void* buffer = pointer(data[rank]);
    return ncclAllReduce(buffer, buffer, count, ncclInt, ncclSum, comms[rank], streams[rank]);
  }

  void destroy() {
    for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
  }

  std::vector<std::string> resources_before;
  ncclComm_t comms[2]{};
  CUstream streams[2]{};
  CUdeviceptr data[2]{};
};

TEST_F(NcclPair, ACollectiveHoldsItsStreamUntilAllJoin) {
  EXPECT_OK(all_reduce(0));
  EXPECT_EQ(read_int(data[0], make_stream()), 1);
  EXPECT_EQ(cuStreamQuery(streams[0]), CUDA_ERROR_NOT_READY);
  EXPECT_OK(all_reduce(1));
  EXPECT_EQ(read_int(data[0], streams[0]), 3);
  destroy();
}

TEST_F(NcclPair, ALostPeerBlocksUntilAbort) {
  EXPECT_OK(ncclCommAbort(comms[1]));
  EXPECT_OK(all_reduce(0));
  ncclResult_t error = ncclSuccess;
  while (ncclCommGetAsyncError(comms[0], &error) == ncclSuccess && error == ncclSuccess) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_EQ(error, ncclRemoteError);
  EXPECT_EQ(cuStreamQuery(streams[0]), CUDA_ERROR_NOT_READY);
  EXPECT_OK(ncclCommAbort(comms[0]));
  EXPECT_EQ(read_int(data[0], streams[0]), 1);
}

TEST_F(NcclPair, RanksThatDisagreeFail) {
  const auto disagree = [&] {
    all_reduce(0, 1);
    all_reduce(1, 2);
    _exit(cuStreamSynchronize(streams[0]) == CUDA_ERROR_LAUNCH_FAILED ? 0 : 1);
  };
  EXPECT_EXIT(disagree(), testing::ExitedWithCode(0), "made different NCCL calls");
  destroy();
}

TEST_F(NcclPair, BlocksACheckpointUntilDestroyedAndThenLeavesNothing) {
  EXPECT_EQ(try_checkpoint(), CUDA_ERROR_NOT_SUPPORTED);
  destroy();
  EXPECT_EQ(outside_resources(), resources_before);
  EXPECT_OK(try_checkpoint());
}

}  // namespace
}  // namespace reprise::cpu_test
