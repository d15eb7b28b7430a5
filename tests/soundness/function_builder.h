// Makes up the body of one kernel or device function, for kernel_generator.h.
//
// Every load is mixed into one register, the digest, and every store is made from it. So a wrong
// byte that is read shows in what is written afterwards.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tests/soundness/kernel_generator.h"
#include "tests/soundness/ptx_writer.h"

namespace reprise::soundness {

// What the functions of one kernel share.
struct KernelDraft {
  Dice& dice;
  GeneratedKernel kernel;
  unsigned element_bytes = 4;        // Of most accesses.
  bool stores_small_values = false;  // Which later launches can use as indices.
  bool may_have_exited = false;      // Some threads, so their part of shared memory is not set.
  unsigned functions = 0;
  std::string functions_ptx;
  bool is_for_ptxas = false;
  bool has_stored = false;  // To global memory, anywhere in the text so far.
};

// Each of the module's arrays has so many words.
constexpr int64_t kTableWords = 64;

class FunctionBuilder {
 public:
  explicit FunctionBuilder(KernelDraft& draft) : draft_(draft), dice_(draft.dice) {}

  [[nodiscard]] std::string build_kernel();

 private:
  // The address base + displacement.
  struct Place {
    Value base;
    int64_t displacement = 0;
    unsigned size_bytes = 4;
    std::string space = ".global";
  };
  // What is set on every path to the current instruction.
  struct Scope {
    std::vector<Value> indices;
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    std::vector<Place> stored;
    bool diverges = false;
    unsigned depth = 0;
    unsigned loops = 0;
  };
  // for (i = start; i `relation` bound; i += step)
  struct Range {
    Value start;
    Value step;
    Value bound;
    std::string relation = "lt";
  };

  void use(Feature feature) { mark(draft_.kernel.features, feature); }
  [[nodiscard]] const Value& scalar(Role role) const { return scalars_[static_cast<size_t>(role)]; }

  // kernel_generator.cc: parameters and calls.
  std::string declare_parameters();
  void receive(const Parameter& parameter, const std::string& address);
  void start_indices();
  void call();
  [[nodiscard]] std::string build_function(const std::string& name, const FunctionBuilder& caller,
                                           bool returns_index);

  // expressions.cc
  Value special(std::string_view name);
  Value global_index(char axis);
  Value grid_threads();
  Value thread_in_block();
  Value block_threads();
  Value known_index();
  Value small_number();
  Value index();
  Value affine(const Value& from);
  Value divided(const Value& from);
  Value by_reciprocal(const Value& from);
  Value repacked(const Value& from);
  Value wrapped(const Value& from);
  Value clamped(const Value& from);
  Value twiddled(const Value& from);
  Value chosen(PtxWriter::Bank bank, const Value& first, const Value& second);
  Value scheduling_value();
  Value condition();
  Value simple_condition();
  Value compare(const Value& left, const Value& right);
  Value float_condition();

  // accesses.cc
  Value pointer(bool for_writing);
  unsigned access_bytes();
  Value byte_offset(const Value& index, unsigned size_bytes);
  Place element(const Value& pointer, const Value& index, unsigned size_bytes);
  Place any_place(bool for_writing);
  static Value operand_of(const Place& place);
  void digest(const Value& value);
  Value payload();
  void keep_loads();
  Value load(const Place& place, bool may_be_read_only = true);
  Value steering_load(const Place& place);
  void forget_memory();
  void store(const Place& place, const Value* guard = nullptr);
  Value load_word();
  void plain_access();
  void atomic();
  void gather_or_scatter();
  void loaded_address();
  void realigned_access();
  void symbol_access();

  // statements.cc
  void statements(int64_t at_least, int64_t at_most);
  void statement();
  void branch();
  void leave();
  void tangle();
  Range any_range();
  void loop();
  void loop_body(const Value& counter, const Value& next, const Value& done);
  void unrolled_loop();
  void advance(const Value& follower, const Value* cursor, const Value& counter);
  void geometric_loop();
  void bisection();
  template <typename Body>
  void counted_loop(const Value& start, const Value& bound, Body body) {
    const Value top = out_.new_label();
    const Value done = out_.new_label();
    const Value counter = out_.r32("mov.u32", {start});
    out_.jump_if(out_.pred("setp.ge.s32", {counter, bound}), true, done);
    out_.place(top);
    body(counter);
    out_.emit("add.s32", {counter, counter, 1});
    out_.jump_if(out_.pred("setp.lt.s32", {counter, bound}), true, top);
    out_.place(done);
  }

  // idioms.cc
  void interleave();
  void read_back();
  void read_back_in_loops();
  void write_then_read_nest();
  void nest_statement();
  void read_across_barrier();

  // tricks.cc
  Value wide_division(const Value& from);
  Value flagged(const Value& from);
  Value joint_condition();
  void search_loop();
  void first_match();
  void table_lookup();

  // scratch.cc: shared and local memory.
  Value new_tile();
  Value new_depot();
  Value shared_word(const Value& tile, const Value& index);
  void exchange_in_shared();
  void ticket_in_shared();
  void race_in_shared();
  void local_array();
  void local_fields();
  void async_copy();

  KernelDraft& draft_;
  Dice& dice_;
  PtxWriter out_;
  std::array<Value, kScalarRoles> scalars_;
  Value digest_;
  Scope scope_;
  unsigned call_depth_ = 0;
  unsigned arrays_ = 0;
  int64_t struct_bytes_ = 0;  // Of the kernel's last parameter, if it is a struct.
  Value tile_;
  // While it is set, statements are loops and branches around one access.
  struct Nest {
    bool writes;
    Dice for_the_access;
  };
  std::optional<Nest> nest_;
  Value end_;  // The label before the function's return.
};

}  // namespace reprise::soundness
