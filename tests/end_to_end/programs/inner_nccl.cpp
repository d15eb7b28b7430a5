// A libnccl that, like NVIDIA's, calls its own exported functions from a thread of its own, and that
// has a function of a later version.
#include <thread>

struct Communicator {
  int ranks;
};

extern "C" int ncclCommCount(const Communicator* comm, int* ranks) {
  *ranks = comm->ranks;
  return 0;
}

struct Team {
  int ranks;
  int rank;
  int stride;
};

extern "C" int ncclTeamRankToWorld(const Communicator* comm, Team team, int rank) {
  return comm->ranks * 1000 + team.ranks * 100 + team.stride * 10 + rank;
}

extern "C" int ncclAllReduceConfig() { return 0; }
extern "C" int ncclOfTomorrow() { return 0; }

extern "C" int work_inside_nccl() {
  int result = 0;
  std::thread([&] {
    const Communicator comm{7};
    ncclCommCount(&comm, &result);
    result = result * 10000 + ncclTeamRankToWorld(&comm, {2, 0, 3}, 4);
  }).join();
  return result;
}
