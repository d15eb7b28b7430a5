// Holds what `analyze` prints against the launch evaluator, on launches that it did not sample.
// REPRISE_EXPLAIN_FILES may name more files, separated by colons.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <sstream>

#include "analysis/binary/elf.h"
#include "analysis/binary/fatbin.h"
#include "analysis/explain/condition.h"
#include "analysis/footprint/launch_evaluator.h"
#include "analysis/summary/module_analysis.h"
#include "common/base/files.h"
#include "tests/explain/condition_reader.h"

namespace reprise::explain {
namespace {

using expression::Node;
using expression::Op;

constexpr const char* kOwnKernels = REPRISE_BUILD_DIR "/tests/explain/explain_kernels.ptx";
constexpr int kLaunches = 200;
constexpr uint64_t kRoom = 4 * kGiB;

struct Subject {
  std::string name;
  KernelSummary summary;
  ArgumentNames names;
  Explanation explanation;
  uint64_t argument_bytes;
};

void add_subjects(const std::string& text, std::vector<Subject>& subjects) {
  const ptx::Module module = ptx::parse(text).take();
  ModuleAnalysis analysis = ModuleAnalysis::of(bytes_of(text));
  for (const ptx::Function& kernel : module.functions) {
    if (!kernel.is_kernel) continue;
    const KernelSummary summary = analysis.summarize(kernel.name, static_cast<int>(module.arch));
    const ArgumentNames names(module, kernel, {});
    subjects.push_back({demangled(kernel.name), summary, names, explain(summary, names),
                        ptx::pack(kernel.params).size_bytes});
  }
}

std::vector<Subject> subjects_in(const std::string& path) {
  const std::string file = read_file(path).take();
  std::vector<Subject> subjects;
  for (const ByteView image : binary::module_images(bytes_of(file)).take()) {
    for (const binary::PtxEntry& entry : binary::ptx_entries(image).take()) {
      add_subjects(binary::ptx_text(entry).take(), subjects);
    }
  }
  return subjects;
}

struct Tally {
  int agreed = 0;   // The text promised it, and the launch was idempotent.
  int refused = 0;  // It did not, and the launch was not.
  int unknown = 0;  // It did, and the evaluator found no bound.
  std::vector<std::string> contradictions;
};

class Trial {
 public:
  Trial(const Subject& subject, std::mt19937& random)
      : subject_(subject), random_(random), arguments_(subject.argument_bytes + 8) {
    choose_sizes();
  }

  void run(LaunchEvaluator& evaluator, Tally& tally) {
    const Explanation& said = subject_.explanation;
    const bool is_conditional = said.idempotency == Idempotency::kConditional;
    place_pointers({}, evaluator);
    place_pointers(
        is_conditional ? read_condition(said.condition(), values_) : Reading{.apart = blamed()},
        evaluator);
    const bool promised = is_conditional ? read_condition(said.condition(), values_).holds
                                         : said.idempotency == Idempotency::kAlways;
    const Judgement& judgement = evaluator.judge(shape_, arguments_, allocations_);
    tally.agreed += promised && judgement.verdict == Verdict::kIdempotent;
    tally.unknown += promised && judgement.verdict == Verdict::kUnknown;
    tally.refused += !promised && judgement.verdict == Verdict::kNotIdempotent;
    if (promised ? judgement.verdict != Verdict::kNotIdempotent : !belies_never(judgement)) return;
    std::ostringstream text;
    text << subject_.name << ": " << said.condition() << "; but " << judgement.reason() << " with";
    for (const auto& [name, value] : values_) text << ' ' << name << '=' << std::llround(value);
    tally.contradictions.push_back(text.str());
  }

 private:
  // The argument that a "never" is put down to.
  [[nodiscard]] std::set<std::string> blamed() const {
    std::set<std::string> names;
    const Explanation& said = subject_.explanation;
    for (const auto& value : values_) {
      const bool is_named = said.reason.find("through " + value.first + " (") != std::string::npos;
      if (is_named && said.idempotency == Idempotency::kNever) names.insert(value.first);
    }
    return names;
  }

  // Whether the launch is idempotent, though it both reads and writes through that argument.
  [[nodiscard]] bool belies_never(const Judgement& judgement) const {
    return std::ranges::any_of(blamed(), [&](const std::string& name) {
      const auto is_its = [&](const Box& box) {
        return std::abs(static_cast<double>(raw(box.begin)) - values_.at(name)) < kRoom;
      };
      return judgement.verdict == Verdict::kIdempotent &&
             std::ranges::any_of(judgement.footprint.may_write, is_its) &&
             std::ranges::any_of(judgement.footprint.may_read_first, is_its);
    });
  }

  template <typename T>
  void set(uint64_t offset, T value, size_t size_bytes = sizeof(T)) {
    std::memcpy(&arguments_[offset], &value, size_bytes);
    values_[subject_.names.at(offset)] = static_cast<double>(value);
  }

  void choose_sizes() {
    const std::vector<Node>& nodes = subject_.summary.nodes;
    for (uint32_t axis = 0; axis < 3; ++axis) {
      const bool is_used = std::ranges::any_of(nodes, [&](const Node& node) {
        return node.op == Op::kThread && node.value % 3 == axis;
      });
      values_[shape_name(axis)] = shape_.block[axis] = is_used ? 1 + random_() % (40 >> axis) : 1;
      values_[shape_name(3 + axis)] = shape_.grid[axis] = is_used ? 1 + random_() % 6 : 1;
    }
    const int64_t most = std::array{3, 20, 150}[random_() % 3];
    for (const Node& node : nodes) {
      if (node.op != Op::kArgument) continue;
      const bool is_signed = node.type.bits >= 32 && !subject_.names.is_unsigned(node.value);
      const int64_t sign = is_signed && random_() % 12 == 0 ? -1 : 1;
      const auto value = sign * static_cast<int64_t>(random_() % (node.type.bits == 8 ? 2 : most));
      set(node.value, value, node.type.bits / 8);
    }
    for (const Node& node : nodes) {
      if (node.op != Op::kFloatEqual && node.op != Op::kFloatLess) continue;
      for (const expression::NodeId id : node.inputs()) {
        const Node& operand = nodes[nodes[id].op == Op::kExtend ? nodes[id].operands[0] : id];
        const int value = static_cast<int>(random_() % 3) - 1;
        if (operand.op != Op::kArgument) continue;
        node.type.bits == 32 ? set<float>(operand.value, value) : set<double>(operand.value, value);
      }
    }
  }

  // Printed ranges lie end to end in one allocation, so that one byte too few in any of them shows.
  // Now and then they overlap. Pointers that the text says nothing of all point to one place.
  void place_pointers(const Reading& reading, LaunchEvaluator& evaluator) {
    std::vector<KernelSummary::Pointer> pointers = subject_.summary.pointers;
    std::shuffle(pointers.begin(), pointers.end(), random_);
    allocations_ = {};
    uint64_t next_home = 0;
    const auto allocate = [&] {
      next_home += 4 * kRoom;
      allocations_.add({DeviceAddress{next_home - kRoom}, DeviceAddress{next_home + kRoom}});
      return next_home;
    };
    const uint64_t common = allocate();
    uint64_t next = common;
    for (const KernelSummary::Pointer& pointer : pointers) {
      const std::string name = subject_.names.at(pointer.argument_offset);
      if (!pointer.symbol.empty()) {
        const DeviceAddress home{allocate()};
        evaluator.bind(pointer.symbol, {home, home + kRoom});
      } else if (reading.apart.contains(name)) {
        set(pointer.argument_offset, allocate());
      } else if (reading.hulls.contains(name)) {
        const auto [begin, end] = reading.hulls.at(name);
        if (random_() % 6 == 0) next -= 1 + random_() % 64;
        set(pointer.argument_offset, next - std::llround(begin));
        next += std::llround(end - begin);
      } else {
        set(pointer.argument_offset, common);
      }
    }
  }

  const Subject& subject_;
  std::mt19937& random_;
  LaunchShape shape_;
  Bytes arguments_;
  std::map<std::string, double> values_;
  AllocationMap allocations_;
};

Tally try_out(const std::vector<Subject>& subjects) {
  Tally tally;
  for (const Subject& subject : subjects) {
    if (subject.explanation.idempotency == Idempotency::kUnknown) continue;
    std::mt19937 random(GTEST_FLAG_GET(random_seed));
    LaunchEvaluator evaluator(subject.summary);
    const int unknown_before = tally.unknown;
    const size_t before = tally.contradictions.size();
    for (int launch = 0; launch < kLaunches && tally.contradictions.size() == before; ++launch) {
      Trial(subject, random).run(evaluator, tally);
    }
    if (tally.unknown - unknown_before > kLaunches / 2) {
      tally.contradictions.push_back(subject.name + ": analysed, but mostly unknown");
    }
  }
  return tally;
}

TEST(Explain, TheEvaluatorContradictsNothingThatIsPrinted) {
  const char* more = std::getenv("REPRISE_EXPLAIN_FILES");
  std::istringstream paths(std::string(kOwnKernels) +
                           ":" REPRISE_BUILD_DIR
                           "/tests/explain/explain_debug.ptx"
                           ":" REPRISE_BUILD_DIR "/tests/analysis/analysis_kernels.ptx:" +
                           (more != nullptr ? more : ""));
  std::vector<Subject> subjects;
  for (std::string path; std::getline(paths, path, ':');) {
    for (Subject& subject : subjects_in(path)) subjects.push_back(std::move(subject));
  }
  const Tally tally = try_out(subjects);
  for (const std::string& contradiction : tally.contradictions) ADD_FAILURE() << contradiction;
  std::printf("%zu kernels: %d launches as promised, %d unknown, %d refused\n", subjects.size(),
              tally.agreed, tally.unknown, tally.refused);
  EXPECT_GT(tally.agreed, 1000);
  EXPECT_GT(tally.refused, 200);
}

TEST(Explain, TheTrialsCatchAWrongClaim) {
  const std::vector<Subject> subjects = subjects_in(kOwnKernels);
  const auto named = [&](const char* name) {
    return *std::ranges::find_if(subjects,
                                 [&](const Subject& it) { return it.name.starts_with(name); });
  };
  const std::pair<const char*, const char*> claims[] = {
      {"void shapes::copy", "dst[0, 4n - 1) does not overlap src[0, 4n)"},
      {"void shapes::copy", "dst[0, 4n) does not overlap src[1, 4n)"},
      {"blend", "y[0, 4n) does not overlap x[0, 4n)"},
      {"spread", "out[0, 4*n*step - 4*step + 4) does not overlap in[0, 4n)"},
      {"void shapes::copy", nullptr},
      {"saxpy", nullptr}};
  for (const auto& [name, claim] : claims) {
    Subject subject = named(name);
    subject.explanation = {Idempotency::kAlways};
    if (claim != nullptr) subject.explanation = {Idempotency::kConditional, {claim}};
    EXPECT_EQ(try_out({subject}).contradictions.size(), 1) << subject.explanation.condition();
  }
  Subject shift = named("shift");
  shift.explanation = {Idempotency::kNever, {}, "writes through a (somewhere) overwrite its input"};
  EXPECT_EQ(try_out({shift}).contradictions.size(), 1);
}

TEST(Explain, ATensorMapStandsForItsTensor) {
  using Access = KernelSummary::Access;
  const binary::Cubin::Kernel kernel{.name = "k", .parameters = {{0, 8}, {64, 192}}};
  // It reads any of the tensor's bytes, and writes 4 through its first argument.
  const KernelSummary summary{
      .unknown_reason = {},
      .nodes = {{.value = 0},
                {.value = 1},
                {.value = -1},
                {.op = Op::kArgument, .value = 264},
                {Op::kAdd, {}, 1, {3, 2}},
                {Op::kCounter, {}, 2, {4}, expression::kFirstCounter}},
      .pointers = {{0, "argument 0"}, {256, "the tensor map"}},
      .accesses = {{0, 1, 0, 4, Access::kWrites, 0x20}, {1, 1, 5, 1, Access::kReads, 0x10}},
      .listing = Listing::kSass,
      .tensor_maps = {{128, 256}}};
  const Explanation explanation = explain(summary, ArgumentNames(kernel, summary.tensor_maps));
  EXPECT_EQ(explanation.condition(),
            "arg0[0, 4) does not overlap arg1@64.tensor[0, arg1@64.bytes)");
  EXPECT_EQ(explanation.reason,
            "writes through arg0 (SASS offset 0x20) may overwrite what it reads through "
            "arg1@64.tensor (SASS offset 0x10)");
}

TEST(Names, ComeFromADeclarationOnlyIfEachParameterHasOne) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(parameter_names("void __launch_bounds__(64) k(const Pair<int, 2>* const a, // x, y\r\n"
                            " float b[], unsigned c = f(1, 2)) {",
                            "k"),
            (Names{"a", "b", "c"}));
  EXPECT_EQ(parameter_names("void k(float* a, unsigned int)", "k"), Names());
  EXPECT_EQ(parameter_names("void k(float* a, const std::size_t)", "k"), Names());
  EXPECT_EQ(parameter_names("void other(float* a)", "k"), Names());
  EXPECT_EQ(parameter_names("void k(float* a, /* int b", "k"), Names());
}

TEST(Names, OneThatWouldDemangleToTerabytesStaysMangled) {
  std::string name = "_Z1f1AI1BS0_E";
  for (const char previous : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    name += std::string("S_IS") + previous + "_S" + previous + "_E";
  }
  EXPECT_EQ(demangled(name.substr(0, 23)), "f(A<B, B>, A<A<B, B>, A<B, B> >)");
  EXPECT_EQ(demangled(name), name);
  EXPECT_EQ(demangled("f"), "f");
}

}  // namespace
}  // namespace reprise::explain
