#include "analysis/footprint/geometry_memory.h"

#include <algorithm>

namespace reprise {

GeometryMemory::GeometryMemory(size_t key_words, const Patches& patches)
    : key_words_(key_words),
      most_reaches_(patches.most_reaches(0)),
      most_certain_writes_(patches.most_certain_writes()),
      keys_(kMemos * key_words),
      reaches_(kMemos * most_reaches_),
      certain_writes_(kMemos * most_certain_writes_),
      memos_(kMemos) {}

auto GeometryMemory::find_or_add(const uint64_t* key) -> std::pair<Memo&, bool> {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  uint64_t hash = 0;
  for (size_t word = 0; word < key_words_; ++word) hash = (hash + key[word]) * kOddMultiplier;
  const auto tag = static_cast<int16_t>(hash >> 48 | 1);
  // In this form the search is a few vector instructions.
  int16_t place = 0;
  for (int16_t index = 0; index < int16_t{kMemos}; ++index) {
    place = static_cast<int16_t>(place + (tags_[index] == tag ? index + 1 : 0));
  }
  const size_t index = place != 0 ? place - 1 : added_++ % kMemos;
  Memo& memo = memos_[index];
  uint64_t* const known = &keys_[index * key_words_];
  if (place != 0 && std::equal(key, key + key_words_, known)) return {memo, false};
  tags_[index] = tag;
  std::copy_n(key, key_words_, known);
  memo.geometry = {
      FixedList(std::span(reaches_).subspan(index * most_reaches_, most_reaches_)),
      FixedList(
          std::span(certain_writes_).subspan(index * most_certain_writes_, most_certain_writes_))};
  memo.comparison_count = 0;
  return {memo, true};
}

}  // namespace reprise
