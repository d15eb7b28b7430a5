// RANK, WORLD_SIZE, MASTER_ADDR and their like, by which ranks that never call MPI find each other.
//
// `run` lists the names that are wanted in one variable, leaving out those that the user has set.
// Whoever starts the application, an agent or reprise-rank, gives them their values.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

// The names, with commas between. It stays in the application's environment.
inline constexpr const char* kWantedVariables = "REPRISE_RANK_VARIABLES";
inline constexpr std::array kUsualRankVariables = {
    "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"};

// From our own environment.
[[nodiscard]] std::vector<std::string> wanted_rank_variables();

struct RankPlace {
  // From the variables that mpirun or srun has given this process.
  static RankPlace find();

  [[nodiscard]] bool has_all_here() const { return local_ranks == ranks; }

  uint32_t rank = 0;
  uint32_t ranks = 1;
  uint32_t local_rank = 0;
  uint32_t local_ranks = 1;
};

// Where rank 0 may listen for the others.
struct MeetingPoint {
  // From what text() gives.
  static MeetingPoint parse(const std::string& text);
  [[nodiscard]] std::string text() const { return address + ":" + std::to_string(port); }

  std::string address;  // Empty if it is not known.
  uint16_t port = 0;
};

// NAME=value for each of `names` whose value is known.
[[nodiscard]] std::vector<std::string> rank_settings(const std::vector<std::string>& names,
                                                     const RankPlace& place,
                                                     const MeetingPoint& point);

// Of a list like Slurm's `2(x3),1`. 0 if it has no such node.
[[nodiscard]] uint32_t tasks_on_node(std::string_view counts, uint32_t node);

// A port that is free here. It is below those that the kernel hands out by itself, so that no
// connection takes it before rank 0 listens, or while the job is being restored.
[[nodiscard]] uint16_t free_meeting_port();
// The same on every host that has the same `name`, and so not known to be free.
[[nodiscard]] uint16_t meeting_port_for(const std::string& name);

// In dots. Empty if it has none but loopback.
[[nodiscard]] std::string outer_address_of(const std::string& host);
// Ours, as that host would see it. Empty likewise. Nothing is sent.
[[nodiscard]] std::string own_address_towards(const std::string& host);

}  // namespace reprise
