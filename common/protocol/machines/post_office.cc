#include "common/protocol/machines/post_office.h"

#include <algorithm>
#include <utility>

namespace reprise::coordinator {

std::map<uint32_t, msg::Delivery> PostOffice::deliver(const std::set<uint32_t>& awaited) {
  if (posts_.size() < awaited.size() ||
      !std::ranges::all_of(awaited, [&](uint32_t rank) { return posts_.contains(rank); }))
    return {};
  const std::map<uint32_t, msg::Post> posts = std::exchange(posts_, {});
  std::map<uint32_t, msg::Delivery> deliveries;
  std::map<std::string_view, std::set<uint32_t>> readers;
  for (const auto& [rank, post] : posts) {
    deliveries.try_emplace(rank);
    for (const msg::Note& note : post.notes) readers[note.key].insert(rank);
  }
  for (const auto& [rank, post] : posts) {
    for (const msg::Note& note : post.notes) {
      if (note.data.empty()) continue;
      for (const uint32_t reader : readers[note.key]) deliveries[reader].notes.push_back(note);
    }
  }
  return deliveries;
}

}  // namespace reprise::coordinator
