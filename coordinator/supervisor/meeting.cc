#include "coordinator/supervisor/meeting.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <regex>

#include "common/base/environment.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/tcp.h"

namespace reprise {
namespace {

constexpr std::chrono::seconds kOfferLimit{60};

std::string value_in(const OuterLaunch& outer, const std::string& name) {
  const auto found = std::ranges::find_if(
      outer.environment, [&](const std::string& each) { return each.starts_with(name + "="); });
  return found == outer.environment.end() ? "" : found->substr(name.size() + 1);
}

// Both launchers put rank 0 on their first host unless told otherwise, and mpirun is usually
// started on that one.
std::string address_of_first_host(const std::string& mpirun_uri) {
  if (mpirun_uri.empty()) {
    const std::string address = outer_address_of(first_host_in(variable("SLURM_STEP_NODELIST")));
    return address.empty() ? first_host_in(variable("SLURM_STEP_NODELIST")) : address;
  }
  std::smatch found;
  return std::regex_search(mpirun_uri, found, std::regex(R"(tcp://([\d.]+))")) ? found.str(1) : "";
}

}  // namespace

void forget_inherited_rank_variables() {
  for (const std::string& name : wanted_rank_variables()) unsetenv(name.c_str());
  unsetenv(kWantedVariables);
}

std::vector<std::string> unset_rank_variables() {
  std::vector<std::string> names;
  for (const char* name : kUsualRankVariables) {
    if (variable(name).empty()) names.emplace_back(name);
  }
  return names;
}

Result<MeetingPoint> find_meeting_point(Children& children, const Launcher& launcher,
                                        const std::string& rank_program) {
  if (!launcher.spans_hosts) return MeetingPoint{kLoopback, free_meeting_port()};
  Launcher single = launcher;
  single.ranks = 1;
  single.hosts = {launcher.hosts.front()};
  std::vector<std::string> command{rank_program, "--offer"};
  if (launcher.hosts.back() != launcher.hosts.front()) command.push_back(launcher.hosts.back());
  command.push_back(host_name());
  const std::string file = launcher.scratch + "/offer";
  const Fd output = REPRISE_TRY(open_file(file, O_WRONLY | O_CREAT));
  ChildSpec spec = REPRISE_TRY(single.spec(command));
  spec.descriptors[STDOUT_FILENO] = output.get();
  const pid_t child = REPRISE_TRY(children.start(spec));
  children.wait_unless_stopped(child, Clock::now() + kOfferLimit);
  REPRISE_TRY(children.end_all());
  // A login script may have printed before it.
  const std::string text = REPRISE_TRY(read_file(file));
  if (std::smatch found; std::regex_search(text, found, std::regex(R"(([\d.]+:\d+)\s*$)")))
    return MeetingPoint::parse(found.str(1));
  say("{} does not tell its address, so MASTER_ADDR and MASTER_PORT are not set",
      single.hosts.front());
  return MeetingPoint{};
}

MeetingPoint infer_meeting_point(const OuterLaunch& outer) {
  const std::string uri = value_in(outer, "OMPI_MCA_orte_hnp_uri");
  const std::string job = value_in(outer, "PMIX_NAMESPACE") + variable("SLURM_JOB_ID") +
                          (uri.empty() ? "." + variable("SLURM_STEP_ID") : uri);
  if (outer.ranks_on_a_host == outer.ranks) return {kLoopback, meeting_port_for(job)};
  MeetingPoint point{address_of_first_host(uri), meeting_port_for(job)};
  if (outer.rank == 0 && variable("MASTER_ADDR").empty() &&
      (point.address.empty() || own_address_towards(point.address) != point.address)) {
    say("MASTER_ADDR is the launcher's first host, `{}`, which is not known to be rank 0's; "
        "if the job uses it, set it yourself",
        point.address);
  }
  return point;
}

std::string first_host_in(const std::string& list) {
  const std::string firsts = std::regex_replace(list, std::regex(R"(\[(\w+)[^\]]*\])"), "$1");
  return firsts.substr(0, firsts.find(','));
}

}  // namespace reprise
