#include "common/protocol/rpc/rank_line.h"

#include "common/protocol/job_codec.h"

namespace reprise {

RankLine::RankLine(wire::RankLine::Client line, std::function<void(msg::Command)> take)
    : line_(kj::mv(line)), take_(std::move(take)) {
  send({});
}

void RankLine::send(std::span<const msg::Report> reports) {
  auto request = line_.exchangeRequest();
  auto list = request.initReports(reports.size());
  for (unsigned i = 0; i < reports.size(); ++i) msg::to_wire(reports[i], list[i]);
  ++open_calls_;
  calls_.add(request.send().then([this](auto answer) {
    --open_calls_;
    REPRISE_CHECK(answer.getEarlier() == taken_);
    for (const auto each : answer.getCommands()) {
      msg::Command command;
      msg::from_wire(each, command);
      ++taken_;
      take_(std::move(command));
    }
    if (open_calls_ == 0) send({});
  }));
}

kj::Promise<int64_t> RankLine::ask_unix_nanoseconds() {
  return line_.clockRequest().send().then([](auto answer) { return answer.getUnixNanoseconds(); });
}

}  // namespace reprise
