#include "tests/fuzz/mutator.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <tuple>

namespace reprise::fuzz {
namespace {

constexpr size_t kNone = std::string::npos;

constexpr std::array<uint64_t, 14> kEdges{
    0, 1, 2, 7, 31, 32, 64, 0xffff, INT32_MAX, 1U << 31, UINT32_MAX, INT64_MAX, 1UL << 63, ~0UL};
constexpr std::array kOpcodes{"add", "sub", "mul",  "div", "rem", "min", "max",
                              "and", "or",  "xor",  "shl", "shr", "mov", "neg",
                              "not", "ld",  "atom", "st",  "cvt", "bfe"};
constexpr std::array kModifiers{"s8",   "u16",    "s32", "u32",   "s64",   "u64",   "b128",  "f32",
                                "pred", "v4",     "hi",  "wide",  "lo",    "lt",    "ne",    "ge",
                                "nc",   "shared", "reg", "local", "param", "const", "global"};
constexpr std::array<size_t, 8> kRegisterEdges{6, 7, 8, 62, 63, 254, 255, 256};
constexpr std::array kMachineOpcodes{"IADD3", "IMAD", "LEA",  "SHF", "LOP3", "ISETP", "SEL", "MOV",
                                     "PRMT",  "LDG",  "STG",  "LDC", "ULDC", "ATOMG", "LDS", "STL",
                                     "S2R",   "BRA",  "CALL", "RET", "EXIT", "RZ",    "PT",  "URZ"};
constexpr std::array kMachineModifiers{"WIDE", "HI", "X", "EX", "U32", "S64", "U8", "64",
                                       "128",  "L",  "R", "GE", "NE",  "OR",  "E",  "REL"};
constexpr std::string_view kMarks = "{}[]()<>,;:.@!|+-*/_%\"=\n";

class Damage {
 public:
  Damage(std::string text, uint64_t seed) : text_(std::move(text)), random_(seed) {}

  std::string to_binary(const std::vector<size_t>& headers) {
    for (size_t left = 1 + below(4); left > 0 && !text_.empty(); --left) {
      // An ELF file ends with its section headers.
      const size_t tail = text_.size() - 1 - below(std::min<size_t>(text_.size(), 2048));
      const size_t at = pick(std::array{below(text_.size()), tail, pick(headers) + below(128)});
      const size_t width = size_t{1} << below(4);
      const uint64_t value =
          pick(std::array<uint64_t, 4>{pick(kEdges), random_(), below(text_.size()), below(256)});
      if (below(24) == 0) {
        text_.resize(std::min(at, text_.size()));
      } else if (at + width <= text_.size()) {
        std::memcpy(&text_[at / width * width], &value, width);
      }
    }
    return text_;
  }

  std::string to_text(size_t begin, size_t end) {
    if (below(6) == 0) std::tie(begin, end) = std::pair(0, text_.size());
    const size_t kept_at_end = text_.size() - end;
    for (size_t left = 1 + below(4); left > 0 && begin + kept_at_end < text_.size(); --left) {
      begin_ = begin;
      end_ = text_.size() - kept_at_end;
      const size_t kind = below(16);
      kind < 10 ? change_word() : kind < 14 ? change_line() : change_bytes();
    }
    return text_;
  }

 private:
  using Piece = std::pair<size_t, size_t>;  // Its start and length.

  size_t below(size_t limit) { return random_() % limit; }
  template <typename Choices>
  typename Choices::value_type pick(const Choices& choices) {
    return choices[below(choices.size())];
  }

  Piece between(const char* separators) {
    const size_t at = begin_ + below(end_ - begin_);
    const size_t start = text_.find_last_of(separators, at) + 1;
    return {start, std::min(text_.find_first_of(separators, start), text_.size()) - start};
  }
  Piece word() {
    Piece found;
    for (int tries = 0; tries < 20 && found.second == 0; ++tries) {
      found = between(" \t\n,;.[]{}()+@!:");
    }
    return found;
  }

  // A register for one of its file, a modifier for a modifier, and an opcode for an opcode.
  std::string like_machine_word(size_t start, size_t length) {
    const size_t digits = text_.find_first_not_of("URP", start);
    const bool is_modifier = start > 0 && text_[start - 1] == '.';
    if (digits > start && digits < start + length &&
        std::isdigit(static_cast<unsigned char>(text_[digits])) != 0) {
      return text_.substr(start, digits - start) +
             std::to_string(below(4) == 0 ? pick(kRegisterEdges) : below(12));
    }
    return is_modifier ? pick(kMachineModifiers) : pick(kMachineOpcodes);
  }

  // For another of its sort, so that the text usually still parses and reaches the analysis.
  void change_word() {
    const auto [start, length] = word();
    const char first = text_[start];
    std::string other;
    if (std::isdigit(static_cast<unsigned char>(first)) != 0 || first == '-' || below(12) == 0) {
      const auto number = static_cast<int64_t>(below(2) == 0 ? pick(kEdges) : below(300) - 40);
      const bool is_hex = text_.compare(start, 2, "0x") == 0;
      other = is_hex ? fmt::format("{:#x}", number) : std::to_string(number);
    } else if (std::isupper(static_cast<unsigned char>(first)) != 0) {
      other = like_machine_word(start, length);
    } else if (first == '%' || first == '$' || first == '_') {
      for (int tries = 0; tries < 50 && !other.starts_with(first); ++tries) {
        const Piece like = word();
        other = text_.substr(like.first, like.second);
      }
    } else {
      other = start > 0 && text_[start - 1] == '.' ? pick(kModifiers) : pick(kOpcodes);
    }
    text_.replace(start, length, other);
  }

  void change_line() {
    const auto [start, length] = between("\n");
    const size_t target = between("\n").first;
    const std::string line = text_.substr(start, length) + "\n";
    const size_t copies = pick(std::array<size_t, 5>{0, 1, 1, 1, 100});
    for (size_t copy = 0; copy < copies; ++copy) text_.insert(target, line);
    if (copies == 0 || below(2) == 0) {
      text_.erase(start + (target <= start ? copies * line.size() : 0), length);
    }
  }

  void change_bytes() {
    const size_t at = begin_ + below(end_ - begin_);
    const size_t kind = below(8);
    if (kind == 0) return text_.resize(at);
    const char byte = kind < 3 ? static_cast<char>(random_()) : pick(kMarks);
    text_.replace(at, below(3), kind == 7 ? 20000 : 1, byte);
  }

  std::string text_;
  std::mt19937_64 random_;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace

Mutator::Mutator(std::string file) : file_(std::move(file)) {
  for (const char* magic : {"\177ELF", "\x50\xed\x55\xba", "!<arch>"}) {
    for (size_t at = file_.find(magic); at != kNone; at = file_.find(magic, at + 1)) {
      headers_.push_back(at);
    }
  }
  if (!headers_.empty()) return;
  for (size_t at = file_.find(".entry"); at != kNone; at = file_.find(".entry", at + 1)) {
    const size_t end = file_.find("\n}", at);
    if (end == kNone) break;
    kernels_.emplace_back(file_.rfind('\n', at) + 1, end + 2);
    at = end;
  }
  if (kernels_.empty()) headers_.push_back(0);
}

std::string Mutator::damaged(uint64_t seed) const {
  if (!headers_.empty()) return Damage(file_, seed).to_binary(headers_);
  const size_t chosen = std::mt19937_64(~seed)() % kernels_.size();
  std::string text;
  size_t begin = 0;
  size_t copied = 0;
  for (size_t index = 0; index < kernels_.size(); ++index) {
    text.append(file_, copied, kernels_[index].first - copied);
    if (index == chosen) begin = text.size();
    copied = index == chosen ? kernels_[index].first : kernels_[index].second;
  }
  const size_t end = begin + kernels_[chosen].second - kernels_[chosen].first;
  return Damage(text.append(file_, copied), seed).to_text(begin, end);
}

std::string damaged_listing(std::string listing, uint64_t seed) {
  // What follows the last exit is mostly padding.
  const size_t end = std::min(listing.rfind("EXIT"), listing.size());
  const size_t begin = std::min(listing.find("/*0000*/"), end);
  return Damage(std::move(listing), seed).to_text(begin, end);
}

}  // namespace reprise::fuzz
