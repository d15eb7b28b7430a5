#include "agent/mail.h"

#include <algorithm>

#include "common/base/fd.h"

namespace reprise {
namespace {

bool ends_wait(const msg::Command& command) {
  return msg::is_one_of<msg::Delivery, msg::Halt, msg::Finish, msg::Survey, msg::Adopt>(
      command.body);
}

}  // namespace

Status Mail::collect() {
  for (msg::Command& command : REPRISE_TRY(coordinator_.receive()))
    commands_.push_back(std::move(command));
  return {};
}

Result<Mail::Notes> Mail::trade(std::vector<msg::Note> notes) {
  post_({std::move(notes)});
  while (std::ranges::none_of(commands_, ends_wait)) {
    if (wait_readable(coordinator_.ready_fd(), Clock::now() + std::chrono::minutes(1)))
      REPRISE_TRY(collect());
  }
  const auto command = std::ranges::find_if(commands_, ends_wait);
  auto* delivery = std::get_if<msg::Delivery>(&command->body);
  if (delivery == nullptr) return Error{"the other ranks did not take part"};
  Notes delivered;
  for (msg::Note& note : delivery->notes) delivered[note.key].push_back(std::move(note.data));
  commands_.erase(command);
  return delivered;
}

Result<std::optional<msg::Command>> Mail::next_command() {
  if (commands_.empty()) REPRISE_TRY(collect());
  if (commands_.empty()) return std::optional<msg::Command>();
  std::optional command(std::move(commands_.front()));
  commands_.pop_front();
  return command;
}

}  // namespace reprise
