// Loads, stores and atomics. Every access is made through a generic address, and checked.
#include <algorithm>
#include <atomic>

#include "cpu_device/exec/addresses.h"
#include "cpu_device/exec/floats.h"

namespace reprise::exec {
namespace {

using ptx::Space;
using Kind = ptx::Operand::Kind;

// The type of the lanes that hold a T.
template <typename T>
using Lane = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// Calls visit(lane, T&) for each lane, in order, on the T at sources[0] + immediate.
template <typename T, typename Visit>
bool visit_each(const Op& op, Warp& warp, Mask lanes, Visit visit) {
  const uint64_t* addresses = warp.lanes<uint64_t>(op.sources[0]);
  MappedRange& cache = warp.grid.caches[op.cache_index];
  for (const unsigned lane : LanesOf{lanes}) {
    const uint64_t address = addresses[lane] + op.immediate;
    const uint64_t offset = address - raw(cache.begin);
    const bool is_cached = offset < cache.size_bytes && sizeof(T) <= cache.size_bytes - offset &&
                           (address & (op.access.alignment - 1U)) == 0;
    std::byte* host =
        is_cached ? cache.host + offset : warp.locate(op, lane, address, op.access, cache);
    if (host == nullptr) return false;
    visit(lane, *reinterpret_cast<T*>(host));
  }
  return true;
}

// The same, but a whole warp that stays within the range it used last is checked at once.
template <typename T, typename Visit>
bool visit_all(const Op& op, Warp& warp, Mask lanes, Visit visit) {
  const MappedRange& cache = warp.grid.caches[op.cache_index];
  if (lanes != kAllLanes || cache.size_bytes < sizeof(T))
    return visit_each<T>(op, warp, lanes, visit);

  const uint64_t* addresses = warp.lanes<uint64_t>(op.sources[0]);
  const uint64_t displacement = op.immediate;
  const uint64_t begin = raw(cache.begin);
  const uint64_t last = begin + cache.size_bytes - sizeof(T);
  uint64_t outside = 0;  // Its top bit is set by a difference that is negative.
  uint64_t address_bits = 0;
#pragma omp simd reduction(| : outside, address_bits)
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const uint64_t address = addresses[lane] + displacement;
    outside |= (address - begin) | (last - address);
    address_bits |= address;
  }
  if (outside >> 63 != 0 || (address_bits & (op.access.alignment - 1U)) != 0) {
    return visit_each<T>(op, warp, lanes, visit);
  }
  const uintptr_t to_host = reinterpret_cast<uintptr_t>(cache.host) - begin + displacement;
#pragma GCC unroll 32
  for (size_t lane = 0; lane < kLanes; ++lane)
    visit(lane, *reinterpret_cast<T*>(addresses[lane] + to_host));
  return true;
}

constexpr size_t kRun = kLanes / 2;

// The usual ways to address memory give each half of a warp adjacent cells, or all one cell. If the
// warp does that, with `kStride` cells between lanes, and within the range that it used last, this
// finds the first cell of each half.
template <typename T, size_t kStride>
bool find_runs(const Op& op, Warp& warp, std::array<T*, 2>& runs) {
  constexpr uint64_t kStepBytes = kStride * sizeof(T);
  constexpr uint64_t kRunBytes = (kRun - 1) * kStepBytes + sizeof(T);
  const uint64_t* addresses = warp.lanes<uint64_t>(op.sources[0]);
  if (addresses[1] - addresses[0] != kStepBytes) return false;
  const std::array<uint64_t, 2> firsts = {addresses[0], addresses[kRun]};
  uint64_t strays = 0;
#pragma omp simd reduction(| : strays)
  for (size_t lane = 0; lane < kRun; ++lane) {
    strays |= (addresses[lane] - lane * kStepBytes - firsts[0]) |
              (addresses[kRun + lane] - lane * kStepBytes - firsts[1]);
  }
  const MappedRange& cache = warp.grid.caches[op.cache_index];
  if (strays != 0 || cache.size_bytes < kRunBytes) return false;
  for (size_t half = 0; half < 2; ++half) {
    const uint64_t address = firsts[half] + op.immediate;
    const uint64_t offset = address - raw(cache.begin);
    if (offset > cache.size_bytes - kRunBytes ||
        ((address | kStepBytes) & (op.access.alignment - 1U)) != 0) {
      return false;
    }
    runs[half] = reinterpret_cast<T*>(cache.host + offset);
  }
  return true;
}

template <typename T, size_t kStride>
bool load_runs(const Op& op, Warp& warp) {
  std::array<T*, 2> runs;
  if (!find_runs<T, kStride>(op, warp, runs)) return false;
  auto* out = warp.lanes<Lane<T>>(op.result);
  for (size_t half = 0; half < 2; ++half) {
    const T* cells = runs[half];
    const T first = *cells;
#pragma omp simd
    for (size_t lane = 0; lane < kRun; ++lane) {
      out[half * kRun + lane] = kStride == 0 ? first : cells[lane];
    }
  }
  return true;
}

template <typename T>
bool load(const Op& op, Warp& warp, Mask lanes) {
  if (lanes == kAllLanes && (load_runs<T, 1>(op, warp) || load_runs<T, 0>(op, warp))) return true;
  auto* out = warp.lanes<Lane<T>>(op.result);
  return visit_all<T>(op, warp, lanes, [out](size_t lane, const T& cell) { out[lane] = cell; });
}

template <typename T>
bool store(const Op& op, Warp& warp, Mask lanes) {
  const auto* in = warp.lanes<Lane<T>>(op.sources[1]);
  std::array<T*, 2> runs;
  if (lanes != kAllLanes || !find_runs<T, 1>(op, warp, runs)) {
    return visit_all<T>(op, warp, lanes, [in](size_t lane, T& cell) { cell = in[lane]; });
  }
  for (size_t half = 0; half < 2; ++half) {
    T* cells = runs[half];
#pragma omp simd
    for (size_t lane = 0; lane < kRun; ++lane) cells[lane] = in[half * kRun + lane];
  }
  return true;
}

// `Update` gives the new value from the old one and two operands. Other streams and the host may be
// using the same memory, so the host's atomics are needed.
template <typename T, typename Update>
bool atomic(const Op& op, Warp& warp, Mask lanes) {
  return visit_each<T>(op, warp, lanes, [&](unsigned lane, T& cell) {
    const auto first = static_cast<T>(warp.get(op.sources[1], lane));
    const auto second = static_cast<T>(warp.get(op.sources[2], lane));
    const std::atomic_ref<T> shared(cell);
    T old = shared.load();
    while (!shared.compare_exchange_weak(old, Update()(old, first, second))) continue;
    warp.set(op.result, lane, old);
  });
}

// For element `index` of `count`. The first is checked for the alignment of all.
Op access_op(Decoder& d, Handler run, const Address& address, Type type, bool is_write,
             unsigned index = 0, unsigned count = 1) {
  if (type == kPredicate) d.refuse();
  const auto size = static_cast<uint8_t>(type.bits / 8);
  const auto alignment = static_cast<uint8_t>(index == 0 ? size * count : size);
  return {.run = run,
          .sources = {address.base},
          .immediate = address.displacement + index * size,
          .access = {size, alignment, is_write, address.is_global},
          .cache_index = d.code().cache_count++};
}

template <typename Body>
Handler by_size(Type type, Body body) {
  if (type.bits == 8) return body(uint8_t{});
  if (type.bits == 16) return body(uint16_t{});
  return type.wide() ? body(uint64_t{}) : body(uint32_t{});
}

std::span<const ptx::Operand> elements_of(const ptx::Operand& operand) {
  return operand.kind == Kind::kVector ? std::span(operand.elements) : std::span(&operand, 1);
}

std::span<const ptx::Operand> take_elements(Decoder& d, size_t position) {
  const std::optional<unsigned> vector = d.take_one_of({"v2", "v4", "v8"});
  const auto elements = elements_of(d.operand(position));
  if (elements.size() != (vector ? 2U << *vector : 1)) d.refuse();
  return elements;
}

void decode_load(Decoder& d) {
  const Type type = d.take_type();
  const Address address = take_address(d, 1);
  const auto elements = take_elements(d, 0);
  const Handler run = by_size(type, [&]<typename T>(T) { return d.fastest<load<T>>(); });
  const unsigned size = type.bits / 8;
  for (unsigned i = 0; i < elements.size(); ++i) {
    Slot value =
        address.argument_offset ? d.argument(*address.argument_offset + i * size, size) : Slot{};
    if (!value)
      value =
          d.emit_value(access_op(d, run, address, type, false, i, elements.size()), type.wide());
    d.write(elements[i], value, type);
  }
}

void decode_store(Decoder& d) {
  const Type type = d.take_type();
  const Address address = take_address(d, 0);
  const auto elements = take_elements(d, 1);
  const Handler run = by_size(type, [&]<typename T>(T) { return d.fastest<store<T>>(); });
  for (unsigned i = 0; i < elements.size(); ++i) {
    Op op = access_op(d, run, address, type, true, i, elements.size());
    op.sources[1] = d.read(elements[i], type);
    d.emit(op);
  }
}

template <typename T, typename Update>
Handler atomic_with(Update /*update*/) {
  return atomic<T, Update>;
}

// Null if the operation is not known.
template <typename T>
Handler integer_atomic(Decoder& d, bool is_signed) {
  using S = std::make_signed_t<T>;
  if (d.take("add")) return atomic_with<T>([](T old, T a, T) -> T { return old + a; });
  if (d.take("and")) return atomic_with<T>([](T old, T a, T) -> T { return old & a; });
  if (d.take("or")) return atomic_with<T>([](T old, T a, T) -> T { return old | a; });
  if (d.take("xor")) return atomic_with<T>([](T old, T a, T) -> T { return old ^ a; });
  if (d.take("exch")) return atomic_with<T>([](T, T a, T) { return a; });
  if (d.take("inc"))
    return atomic_with<T>([](T old, T a, T) -> T { return old >= a ? 0 : old + 1; });
  if (d.take("dec")) {
    return atomic_with<T>([](T old, T a, T) -> T { return old == 0 || old > a ? a : old - 1; });
  }
  if (d.take("min")) {
    return is_signed ? atomic_with<T>([](T old, T a, T) -> T { return std::min<S>(old, a); })
                     : atomic_with<T>([](T old, T a, T) { return std::min(old, a); });
  }
  if (!d.take("max")) return nullptr;
  return is_signed ? atomic_with<T>([](T old, T a, T) -> T { return std::max<S>(old, a); })
                   : atomic_with<T>([](T old, T a, T) { return std::max(old, a); });
}

uint32_t add_floats(uint32_t a, uint32_t b, uint32_t flushes) {
  const auto flush = [&](float x) { return flushes ? without_subnormals(x) : x; };
  const float sum = flush(std::bit_cast<float>(a)) + flush(std::bit_cast<float>(b));
  return std::bit_cast<uint32_t>(canonical(flush(sum)));
}

// One half or a pair, as T has room for.
template <typename T>
T add_halves(T a, T b, T format_bits) {
  const auto format = static_cast<HalfFormat>(format_bits);
  T sum = 0;
  for (unsigned shift = 0; shift < 8 * sizeof(T); shift += 16) {
    const double exact = from_half(a >> shift, format) + from_half(b >> shift, format);
    sum |= to_half(exact, format, Rounding::kNearest) << shift;
  }
  return sum;
}

// Also sets the second operand, which carries what the addition needs to know.
Handler float_atomic(Decoder& d, Type type, Slot address, Slot& second) {
  if (!d.take("add")) return nullptr;
  if (type == kF64) {
    return atomic_with<uint64_t>([](uint64_t old, uint64_t a, uint64_t) {
      return std::bit_cast<uint64_t>(
          canonical(std::bit_cast<double>(old) + std::bit_cast<double>(a)));
    });
  }
  if (type == kF32) {
    // Subnormals are flushed in global memory, and kept in shared memory.
    second = d.map([](uint64_t at) { return truth(at < kSharedWindow); }, address);
    return atomic_with<uint32_t>([](auto... words) { return add_floats(words...); });
  }
  d.take("noftz");
  second = d.constant(static_cast<uint32_t>(half_format(type)));
  const auto add = [](auto... words) { return add_halves(words...); };
  return type.is_pair ? atomic_with<uint32_t>(add) : atomic_with<uint16_t>(add);
}

Handler atomic_handler(Decoder& d, Type type, size_t position, Slot address, Slot& second) {
  if (d.take("cas")) {
    second = d.read(position + 2, type);
    return by_size(type, []<typename T>(T) {
      return atomic_with<T>(
          [](T old, T expected, T fresh) { return old == expected ? fresh : old; });
    });
  }
  if (!type.is_integer()) return float_atomic(d, type, address, second);
  if (type.bits < 32) return nullptr;
  return (type.wide() ? integer_atomic<uint64_t> : integer_atomic<uint32_t>)(d, type.is_signed());
}

// A vector is atomic element by element.
void decode_atomic(Decoder& d) {
  const bool has_result = d.opcode() == "atom";
  const size_t position = has_result ? 1 : 0;
  const Type type = d.take_type();
  const Address address = take_address(d, position);
  const auto elements = take_elements(d, position + 1);
  Slot second;
  const Handler run = atomic_handler(d, type, position, address.base, second);
  const auto results = has_result ? elements_of(d.operand(0)) : elements;
  if (run == nullptr || results.size() != elements.size()) {
    d.refuse();
    return;
  }
  for (unsigned i = 0; i < elements.size(); ++i) {
    Op op = access_op(d, run, address, type, true, i, elements.size());
    op.sources[1] = d.read(elements[i], type);
    op.sources[2] = second;
    op.access.is_atomic = true;
    const Slot old = d.emit_value(op, type.wide());
    if (has_result) d.write(results[i], old, type);
  }
}

void convert_address(Decoder& d) {
  const bool from_generic = d.take("to");
  const std::optional<Space> space = take_space(d);
  if (d.take_type() != kU64 || !space) d.refuse();
  const Slot address = d.read(1, kU64);
  if (!space || space == Space::kGlobal) return d.write(address, kU64);
  d.write(from_generic ? d.resize(address, kU32, true) : into_window(d, *space, address, 0), kU64);
}

void test_space(Decoder& d) {
  const bool is_constant = d.take("const");  // It cannot be told from global.
  const std::optional<Space> space = take_space(d);
  if (is_constant || !space) d.refuse();
  const Slot window = d.constant(window_of(space.value_or(Space::kGlobal)), true);
  d.write(d.map([](uint64_t a, uint64_t begin) { return truth(a - begin < kSharedWindow); },
                d.read(1, kU64), window),
          kPredicate);
}

bool run_fence(const Op& /*op*/, Warp& /*warp*/, Mask /*lanes*/) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return true;
}

void fence(Decoder& d) {
  d.take_all({"sc", "acq_rel", "acquire", "release", "cta", "gl", "gpu", "sys"});
  d.take_all({"cluster", "mbarrier_init"});
  if (d.take("proxy") && d.take_one_of({"async", "alias"})) take_space(d);
  d.emit({run_fence});
}

void prefetch(Decoder& d) {
  d.take_all({"global", "local", "param", "L1", "L2", "tensormap"});
  d.take_all_starting("L2::");
  d.operand(0);
}

}  // namespace

Opcodes memory_opcodes() {
  return {{"ld", decode_load},      {"ldu", decode_load},   {"st", decode_store},
          {"atom", decode_atomic},  {"red", decode_atomic}, {"cvta", convert_address},
          {"isspacep", test_space}, {"fence", fence},       {"membar", fence},
          {"prefetch", prefetch}};
}

}  // namespace reprise::exec
