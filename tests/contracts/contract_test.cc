// Contracts, against what the oracle sees the reference libraries do.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstring>
#include <fstream>
#include <set>
#include <sstream>

#include "tests/contracts/direct_rig.h"
#include "tests/contracts/graph.h"
#include "tests/contracts/reference/device.h"
#include "tests/soundness/subject.h"

namespace reprise::contract_tests {
namespace {

using namespace soundness;

struct WatchedRig : DirectRig {
  WatchedRig() : DirectRig({RTLD_DEFAULT}, true) {}
  static WatchedRig& current() { return static_cast<WatchedRig&>(DirectRig::current()); }

  void note(const ByteSet& reads, const ByteSet& writes) {
    const auto add = [](ByteSet& set, const ByteSet& more) {
      set.insert(set.end(), more.begin(), more.end());
      set = set_of(set);
    };
    add(read_first, without(without(reads, written), own));
    add(written, without(writes, own));
  }
  [[nodiscard]] std::optional<Terms> terms() const {
    return contract ? terms_of(*contract, symbol, memory.allocations()) : std::nullopt;
  }

  ByteSet read_first;
  ByteSet written;
  ByteSet own;  // The library's, which the interceptor finds among the kernels' arguments.
};

Subject load_kernels() {
  std::stringstream ptx;
  ptx << std::ifstream(REPRISE_BUILD_DIR "/tests/contracts/reference_kernels.ptx").rdbuf();
  Subject subject = Subject::load(ptx.str()).take();
  // Only printf's format is there, which is never reached.
  subject.place_variables(std::vector(subject.variables().size(), DeviceAddress{kMiB}));
  return subject;
}

}  // namespace
}  // namespace reprise::contract_tests

namespace reference {

using namespace reprise;
using contract_tests::range_of;
using contract_tests::WatchedRig;

void launch(const char* kernel, const void* arguments, size_t size_bytes, int64_t threads, void*) {
  static const soundness::Subject subject = contract_tests::load_kernels();
  const auto* bytes = static_cast<const std::byte*>(arguments);
  const auto blocks = static_cast<uint32_t>((threads + kBlockThreads - 1) / kBlockThreads);
  WatchedRig& rig = WatchedRig::current();
  const exec::Observation seen = subject.run({.kernel = kernel,
                                              .shape = {{blocks, 1, 1}, {kBlockThreads, 1, 1}},
                                              .arguments = Bytes(bytes, bytes + size_bytes)},
                                             rig.memory);
  EXPECT_EQ(seen.outcome.fault, exec::Fault::kNone) << kernel;
  rig.note(seen.read_first, seen.written);
}

void upload(void* to, const void* from, size_t size_bytes, void*) {
  WatchedRig& rig = WatchedRig::current();
  std::memcpy(rig.memory.bytes(range_of(to, size_bytes)).data(), from, size_bytes);
  rig.note({}, {range_of(to, size_bytes)});
}

void zero(void* start, size_t size_bytes, void* stream) {
  upload(start, Bytes(size_bytes).data(), size_bytes, stream);
}

void* allocate(size_t size_bytes) {
  WatchedRig& rig = WatchedRig::current();
  void* start = rig.buffer_of(Bytes(size_bytes).data(), size_bytes);
  rig.own.push_back(range_of(start, size_bytes));
  return start;
}

}  // namespace reference

namespace reprise::contract_tests {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

void expect_inside(const ByteSet& set, const ByteSet& bound, const char* what) {
  const ByteSet outside = without(set, bound);
  EXPECT_TRUE(outside.empty()) << what << ": " << describe(outside);
}

// Gives the functions that were called.
std::set<std::string> check(Scenario* scenario, uint64_t seeds) {
  std::set<std::string> symbols;
  std::set<Verdict> verdicts;
  for (uint64_t seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    WatchedRig rig;
    Dice dice(seed);
    scenario(rig, dice);
    // Buffers have no room to spare, so a contract that overstates an extent has no terms.
    const std::optional<Terms> terms = rig.terms();
    if (!terms) {
      ADD_FAILURE() << "no terms";
      break;
    }
    const auto& [footprint, verdict, reason] = terms->judgement;
    SCOPED_TRACE(terms->judgement.reason());
    EXPECT_THAT(rig.written, testing::Not(IsEmpty()));
    expect_inside(rig.read_first, set_of(footprint.may_read_first), "read outside the contract");
    expect_inside(rig.written, set_of(footprint.may_write), "written outside the contract");
    expect_inside(set_of(footprint.must_write), rig.written, "promised and not written");
    EXPECT_EQ(verdict == Verdict::kIdempotent, rig.is_idempotent);
    EXPECT_EQ(footprint.deterministic, rig.is_deterministic);
    if (verdict == Verdict::kIdempotent) {
      EXPECT_THAT(common(rig.read_first, rig.written), IsEmpty());
    }
    symbols.insert(rig.symbol);
    verdicts.insert(verdict);
  }
  EXPECT_EQ(verdicts.size(), 2);
  return symbols;
}

TEST(Oracle, ConfirmsTheContractsOfGemmInAllItsForms) { EXPECT_EQ(check(gemm, 600).size(), 26); }
TEST(Oracle, ConfirmsTheContractOfLtMatmul) {
  EXPECT_THAT(check(lt_matmul, 400), ElementsAre("cublasLtMatmul"));
}
TEST(Oracle, ConfirmsTheContractsOfConvolutions) { EXPECT_EQ(check(convolution, 100).size(), 4); }
TEST(Oracle, ConfirmsTheContractsOfBatchNorm) { EXPECT_EQ(check(batch_norm, 150).size(), 5); }

TEST(Oracle, ConfirmsTheContractsOfGraphs) {
  for (Scenario* scenario : {convolution_graph, norm_graph, attention_graph, composed_graph})
    EXPECT_THAT(check(scenario, 80), ElementsAre("cudnnBackendExecute"));
}

TEST(Operands, HoldEveryElementAndPromiseNoOtherByte) {
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    Dice dice(seed);
    std::vector<Axis> axes(dice.below(4));
    std::vector<DeviceRange> elements{range_of(reinterpret_cast<void*>(kMiB), 4)};
    for (Axis& axis : axes) {
      axis = {dice.between(1, 4), dice.between(1, 12)};
      const size_t known = elements.size();
      for (size_t i = 0; i < known * (axis.count - 1); ++i) {
        const DeviceAddress begin = elements[i].begin + 4 * axis.stride;
        elements.push_back({begin, begin + 4});
      }
    }
    Contract contract;
    contract.add("out", Use::kWritten, reinterpret_cast<void*>(kMiB), 4, axes);
    ASSERT_TRUE(contract.exists());
    const Operand& operand = contract.operands().at(0);
    const ByteSet exact = set_of(elements);
    expect_inside(exact, set_of({operand.box}), "missed");
    EXPECT_EQ(operand.box.hull().end, exact.back().end);
    if (operand.is_exact) expect_inside(set_of({operand.box}), exact, "promised");
  }
}

TEST(Operands, ThatMakeNoSenseLeaveNoContract) {
  void* const start = reinterpret_cast<void*>(kMiB);
  for (const Axis axis : std::initializer_list<Axis>{
           {0, 1}, {-1, 1}, {2, -1}, {2, 0}, {INT64_MAX, INT64_MAX}, {2, INT64_MAX / 2}}) {
    Contract contract;
    contract.add("out", Use::kWritten, start, 4, {axis});
    EXPECT_FALSE(contract.exists()) << axis.count << " by " << axis.stride;
  }
  Contract contract;
  contract.add("out", Use::kWritten, start, 4, {{5, 1}});
  AllocationMap allocations;
  EXPECT_FALSE(terms_of(contract, "call", allocations));
  allocations.add(range_of(start, 19));
  EXPECT_FALSE(terms_of(contract, "call", allocations));
  allocations.add(range_of(start, 20));
  EXPECT_TRUE(terms_of(contract, "call", allocations));
}

// Of a sum of two tensors, with one more attribute on descriptors of one kind.
std::optional<Terms> terms_with(int kind, int name, int64_t value = 1) {
  WatchedRig rig;
  Dice dice(1);
  Graph graph(rig, dice);
  graph.tamper = [&](int seen, Graph::Draft& draft) {
    if (seen == kind) draft.number(name, value);
  };
  void* a = graph.tensor({1, 2, 3, 4});
  graph.add_sum(a, a, graph.tensor({1, 2, 3, 4}));
  graph.run();
  EXPECT_THAT(rig.written, testing::Not(IsEmpty()));
  return rig.terms();
}

TEST(Graphs, WithAnAttributeThatIsNotKnownHaveNoContract) {
  constexpr int kLater = 9999;
  EXPECT_TRUE(terms_with(-1, kLater));
  for (const int kind :
       {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
        CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
        CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR}) {
    EXPECT_FALSE(terms_with(kind, kLater)) << kind;
  }
  EXPECT_FALSE(terms_with(CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC));
  EXPECT_FALSE(terms_with(CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_VECTOR_COUNT, 4));
  EXPECT_FALSE(terms_with(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                          CUDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS));
  EXPECT_FALSE(terms_with(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                          CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED));
}

TEST(Graphs, WithAnOperationThatIsNotKnownHaveNoContract) {
  WatchedRig rig;
  Dice dice(1);
  Graph graph(rig, dice);
  void* a = graph.tensor({1, 2, 3, 4});
  graph.add_sum(a, a, graph.tensor({1, 2, 3, 4}));
  graph.add(graph.draft(CUDNN_BACKEND_OPERATION_SIGNAL_DESCRIPTOR));
  graph.run();
  EXPECT_FALSE(rig.contract);
}

TEST(Graphs, PromiseNothingOfAReorderedTensor) {
  const std::optional<Terms> terms =
      terms_with(CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_REORDERING_MODE);
  ASSERT_TRUE(terms);
  const Footprint& footprint = terms->judgement.footprint;
  EXPECT_THAT(footprint.must_write, IsEmpty());
  EXPECT_EQ(set_of(footprint.may_read_first), terms->allocations.ranges());
}

// In a process of its own, which has no such contracts afterwards.
TEST(LtDeathTest, AnAttributeThatIsNotKnownEndsItsContracts) {
  const auto has_contract_after_setting = [] {
    WatchedRig rig;
    void* matmul = nullptr;
    rig.call("cublasLtMatmulDescCreate", &matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    rig.call("cublasLtMatmulDescSetAttribute", matmul, CUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR,
             &matmul, sizeof(void*));
    Dice dice(1);
    lt_matmul(rig, dice);
    return rig.contract.has_value();
  };
  EXPECT_EXIT(_exit(has_contract_after_setting()), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace reprise::contract_tests
