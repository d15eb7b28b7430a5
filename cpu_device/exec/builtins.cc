#include "cpu_device/exec/builtins.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>

#include "cpu_device/exec/warp.h"

namespace reprise::exec {
namespace {

// A field wider than this is cut short.
constexpr int kMaxFieldBytes = 1 << 16;

// One thread's call. After a fault it reads zeros, and ok() is false.
class Call {
 public:
  Call(const Op& op, Warp& warp, unsigned lane)
      : op_(op), warp_(warp), lane_(lane), site_(warp.grid.code.call_sites[op.immediate]) {}

  [[nodiscard]] bool ok() const { return warp_.grid.outcome.ok(); }

  [[nodiscard]] uint64_t param(size_t position) const {
    uint64_t value = 0;
    const FramePart part = site_.params[position];
    std::memcpy(&value, warp_.frame_of(lane_) + part.offset, part.size_bytes);
    return value;
  }

  void set_result(int32_t value) const {
    std::memcpy(warp_.frame_of(lane_) + site_.results[0].offset, &value, sizeof value);
  }

  // Reads the next T at or after `address`, and steps past it.
  template <typename T>
  T next(uint64_t& address) const {
    address = round_up(address, sizeof(T));
    MappedRange unused;
    const std::byte* host =
        ok() ? warp_.locate(op_, lane_, address, {sizeof(T), sizeof(T)}, unused) : nullptr;
    address += sizeof(T);
    return host == nullptr ? T{} : *reinterpret_cast<const T*>(host);
  }

  [[nodiscard]] std::string text(uint64_t address, size_t max_bytes = SIZE_MAX) const {
    if (address == 0) return "(null)";
    std::string text;
    while (text.size() < max_bytes) {
      const char c = next<char>(address);
      if (c == '\0') break;
      text += c;
    }
    return text;
  }

 private:
  const Op& op_;
  Warp& warp_;
  unsigned lane_;
  const Frame& site_;
};

class Formatter {
 public:
  explicit Formatter(const Call& call)
      : call_(call), format_(call.text(call.param(0))), arguments_(call.param(1)) {}

  std::string run() {
    while (at_ < format_.size()) {
      if (format_[at_] == '%') {
        conversion();
      } else {
        output_ += format_[at_++];
      }
    }
    return std::move(output_);
  }

  [[nodiscard]] int argument_count() const { return argument_count_; }

 private:
  template <typename T>
  T argument() {
    ++argument_count_;
    return call_.next<T>(arguments_);
  }

  std::string take_any_of(const char* characters) {
    const size_t start = at_;
    at_ = std::min(format_.find_first_not_of(characters, at_), format_.size());
    return format_.substr(start, at_ - start);
  }

  bool take(char c) {
    if (format_[at_] != c) return false;
    ++at_;
    return true;
  }

  int number() {
    const long value = take('*') ? argument<int32_t>()
                                 : std::strtol(take_any_of("0123456789").c_str(), nullptr, 10);
    return static_cast<int>(std::clamp<long>(value, -kMaxFieldBytes, kMaxFieldBytes));
  }

  void conversion() {
    const size_t start = at_++;
    const std::string flags = take_any_of("-+ #0");
    const int width = number();
    const int precision = take('.') ? number() : -1;
    const std::string length = take_any_of("hlzjt");
    const char kind = at_ < format_.size() ? format_[at_++] : '\0';
    const auto is_one_of = [&](std::string_view kinds) { return kinds.find(kind) != kinds.npos; };
    const auto print = [&](const std::string& size, auto value) {
      const std::string spec = "%" + flags + "*.*" + size + kind;
      std::string field(
          std::max(std::snprintf(nullptr, 0, spec.c_str(), width, precision, value), 0), '\0');
      std::snprintf(field.data(), field.size() + 1, spec.c_str(), width, precision, value);
      output_ += field;
    };
    if (is_one_of("diouxX") && !length.empty() && length[0] != 'h') {
      print("ll", argument<long long>());
    } else if (is_one_of("diouxXc")) {
      print(length == "h" || length == "hh" ? length : "", argument<int>());
    } else if (is_one_of("aAeEfFgG")) {
      print("", argument<double>());
    } else if (kind == 'p') {
      print("", argument<void*>());
    } else if (kind == 's') {
      print("", call_.text(argument<uint64_t>(), precision < 0 ? SIZE_MAX : precision).c_str());
    } else {
      output_ += kind == '%' ? "%" : format_.substr(start, at_ - start);
    }
  }

  const Call& call_;
  std::string format_;
  uint64_t arguments_;
  size_t at_ = 0;
  int argument_count_ = 0;
  std::string output_;
};

bool run_vprintf(const Op& op, Warp& warp, Mask lanes) {
  for (const unsigned lane : LanesOf{lanes}) {
    const Call call(op, warp, lane);
    if (call.param(0) == 0) {
      call.set_result(-1);
      continue;
    }
    Formatter formatter(call);
    const std::string text = formatter.run();
    if (!call.ok()) return false;
    if (warp.grid.launch.print) warp.grid.launch.print(text);
    call.set_result(formatter.argument_count());
  }
  return true;
}

bool run_assertfail(const Op& op, Warp& warp, Mask lanes) {
  const unsigned lane = *LanesOf{lanes};
  const Call call(op, warp, lane);
  std::string line =
      fmt::format("{}:{}: {}: {} Assertion `{}` failed.", call.text(call.param(1)), call.param(2),
                  call.text(call.param(3)), warp.position(lane), call.text(call.param(0)));
  if (call.ok()) warp.grid.outcome = {Fault::kAssert, std::move(line)};
  return false;
}

}  // namespace

bool signatures_match(const Frame& a, const Frame& b) {
  const auto same = [](const std::vector<FramePart>& x, const std::vector<FramePart>& y) {
    return std::equal(x.begin(), x.end(), y.begin(), y.end(),
                      [](FramePart p, FramePart q) { return p.size_bytes == q.size_bytes; });
  };
  return same(a.params, b.params) && same(a.results, b.results);
}

Handler find_builtin(std::string_view name, const Frame& site) {
  constexpr FramePart kInt{.size_bytes = 4};
  constexpr FramePart kLong{.size_bytes = 8};
  if (name == "vprintf" && signatures_match(site, {.params = {kLong, kLong}, .results = {kInt}})) {
    return run_vprintf;
  }
  if (name == "__assertfail" &&
      signatures_match(site, {.params = {kLong, kLong, kInt, kLong, kLong}})) {
    return run_assertfail;
  }
  return nullptr;
}

}  // namespace reprise::exec
