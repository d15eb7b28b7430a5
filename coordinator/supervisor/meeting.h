// The supervisor's part in giving ranks RANK, MASTER_ADDR and their like (rank_variables.h).
#pragma once

#include <string>
#include <vector>

#include "common/protocol/rank_variables.h"
#include "coordinator/supervisor/launcher.h"
#include "coordinator/supervisor/outer_launch.h"

namespace reprise {

// Takes out of our environment those that a `run` above us has set, which are not the user's.
void forget_inherited_rank_variables();

// The usual ones that the user has not set.
std::vector<std::string> unset_rank_variables();

// For an unprotected job, whose ranks have no agents to agree on one. `rank_program` is
// reprise-rank. What cannot be found is left out and said, since most jobs need none of it.
Result<MeetingPoint> find_meeting_point(Children& children, const Launcher& launcher,
                                        const std::string& rank_program);
// The same under another launcher, where each `run` must come to the same without asking.
MeetingPoint infer_meeting_point(const OuterLaunch& outer);

// Of a list like Slurm's `gpu[07-09,12],login`.
std::string first_host_in(const std::string& list);

}  // namespace reprise
