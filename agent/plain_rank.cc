// reprise-rank: stands between the launcher and a rank of an unprotected job, and knows no MPI.
//
//   reprise-rank ADDRESS:PORT COMMAND...   becomes the command, with its rank's variables set
//   reprise-rank --offer HOST...           prints an ADDRESS:PORT of ours that those hosts reach

#include <unistd.h>

#include <cstdio>
#include <span>

#include "common/base/log.h"
#include "common/base/result.h"
#include "common/base/tcp.h"
#include "common/protocol/rank_variables.h"

namespace {

using namespace reprise;

constexpr int kOurFailure = 125;

int offer(std::span<char*> hosts) {
  MeetingPoint point{.port = free_meeting_port()};
  for (const char* host : hosts) {
    if (point.address.empty()) point.address = own_address_towards(host);
  }
  if (point.address.empty()) point.address = outer_address_of(host_name());
  if (point.address.empty()) point.address = kLoopback;  // The nodes are all this machine.
  return std::puts(point.text().c_str()) < 0 ? kOurFailure : 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    say("this program is a part of `reprise run`; start that instead");
    return kOurFailure;
  }
  if (argv[1] == std::string_view("--offer")) return offer({argv + 2, argv + argc});
  for (const std::string& setting :
       rank_settings(wanted_rank_variables(), RankPlace::find(), MeetingPoint::parse(argv[1]))) {
    const size_t equals = setting.find('=');
    setenv(setting.substr(0, equals).c_str(), setting.c_str() + equals + 1, 1);
  }
  execvp(argv[2], argv + 2);
  say_line(errno_error(std::string("cannot run ") + argv[2], "every host must have it at that path")
               .text());
  return kOurFailure;
}
