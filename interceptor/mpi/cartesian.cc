// MPI's Cartesian communicators. As in Open MPI, ranks are never reordered.
#include <algorithm>
#include <functional>
#include <span>

#include "interceptor/mpi/communicator.h"

namespace reprise::interceptor {
namespace {

using Grid = std::vector<MpiCommunicator::Dimension>;

const Grid& grid_of(MPI_Comm handle) {
  const MpiCommunicator& comm = communicator(handle);
  require(comm.grid.has_value(), MPI_ERR_TOPOLOGY);
  return *comm.grid;
}

std::vector<int> coordinates_of(const Grid& grid, int rank) {
  std::vector<int> coordinates(grid.size());
  for (size_t i = grid.size(); i-- > 0; rank /= grid[i].size) coordinates[i] = rank % grid[i].size;
  return coordinates;
}

// MPI_PROC_NULL beyond an edge.
int rank_at(const Grid& grid, const int* coordinates) {
  int rank = 0;
  for (const auto [size, periodic] : grid) {
    const int coordinate = given(coordinates++);
    if (!periodic && (coordinate < 0 || coordinate >= size)) return MPI_PROC_NULL;
    rank = rank * size + (coordinate % size + size) % size;
  }
  return rank;
}

void give_coordinates(MPI_Comm comm, int rank, int capacity, int* out) {
  const std::vector<int> coordinates = coordinates_of(grid_of(comm), rank);
  require(capacity >= 0 && (out != nullptr || capacity == 0 || coordinates.empty()), MPI_ERR_ARG);
  std::copy_n(coordinates.begin(), std::min<size_t>(capacity, coordinates.size()), out);
}

MPI_Comm with_grid(MPI_Comm comm, Grid grid) {
  if (comm != null_communicator()) communicator(comm).grid = std::move(grid);
  return comm;
}

// Open MPI's choice: each prime factor, the largest first, goes to the smallest dimension.
std::vector<int> balanced(int nodes, size_t dimensions) {
  std::vector<int> primes;
  for (int factor = 2; nodes > 1; ++factor) {
    if (factor > nodes / factor) factor = nodes;
    for (; nodes % factor == 0; nodes /= factor) primes.push_back(factor);
    if (nodes == 1) break;
  }
  require(dimensions > 0 || primes.empty(), MPI_ERR_DIMS);
  std::vector<int> sizes(dimensions, 1);
  for (; !primes.empty(); primes.pop_back())
    *std::min_element(sizes.begin(), sizes.end()) *= primes.back();
  std::sort(sizes.begin(), sizes.end(), std::greater());
  return sizes;
}

}  // namespace

extern "C" {

int MPI_Dims_create(int nodes, int dimensions, int sizes[]) {
  return guarded(__func__, nullptr, [&] {
    require(nodes > 0 && dimensions >= 0, MPI_ERR_DIMS);
    require(sizes != nullptr || dimensions == 0, MPI_ERR_ARG);
    std::vector<int*> open;
    for (int& size : std::span(sizes, dimensions)) {
      require(size == 0 || (size > 0 && nodes % size == 0), MPI_ERR_DIMS);
      if (size == 0) open.push_back(&size);
      nodes /= std::max(size, 1);
    }
    const std::vector<int> chosen = balanced(nodes, open.size());
    for (size_t i = 0; i < open.size(); ++i) *open[i] = chosen[i];
  });
}

int MPI_Cart_create(MPI_Comm comm, int dimensions, const int sizes[], const int periods[],
                    int /*reorder*/, MPI_Comm* out) {
  return guarded(__func__, comm, [&] {
    MpiCommunicator& parent = communicator(comm);
    require(dimensions == 0 || (dimensions > 0 && sizes != nullptr && periods != nullptr),
            MPI_ERR_ARG);
    Grid grid;
    int64_t nodes = 1;
    for (int i = 0; i < dimensions; ++i) {
      grid.push_back({sizes[i], periods[i] != 0});
      nodes *= sizes[i];
      require(nodes > 0 && nodes <= parent.size(), MPI_ERR_ARG);
    }
    give(out, with_grid(
                  split(parent, parent.rank < nodes ? std::optional<uint64_t>(0) : std::nullopt, 0),
                  grid));
  });
}

int MPI_Cart_sub(MPI_Comm comm, const int remains[], MPI_Comm* out) {
  return guarded(__func__, comm, [&] {
    const Grid& grid = grid_of(comm);
    require(remains != nullptr || grid.empty(), MPI_ERR_ARG);
    std::vector<int> corner = coordinates_of(grid, communicator(comm).rank);
    Grid kept;
    for (size_t i = 0; i < grid.size(); ++i) {
      if (remains[i] == 0) continue;
      kept.push_back(grid[i]);
      corner[i] = 0;
    }
    give(out, with_grid(split(communicator(comm), rank_at(grid, corner.data()), 0), kept));
  });
}

int MPI_Topo_test(MPI_Comm comm, int* kind) {
  return guarded(__func__, comm,
                 [&] { give<int>(kind, communicator(comm).grid ? MPI_CART : MPI_UNDEFINED); });
}

int MPI_Cartdim_get(MPI_Comm comm, int* dimensions) {
  return guarded(__func__, comm, [&] { give<int>(dimensions, grid_of(comm).size()); });
}

int MPI_Cart_get(MPI_Comm comm, int capacity, int sizes[], int periods[], int coordinates[]) {
  return guarded(__func__, comm, [&] {
    give_coordinates(comm, communicator(comm).rank, capacity, coordinates);
    const Grid& grid = grid_of(comm);
    for (size_t i = 0; i < std::min<size_t>(capacity, grid.size()); ++i) {
      give(sizes++, grid[i].size);
      give<int>(periods++, grid[i].periodic);
    }
  });
}

int MPI_Cart_coords(MPI_Comm comm, int rank, int capacity, int coordinates[]) {
  return guarded(__func__, comm, [&] {
    require(rank >= 0 && rank < communicator(comm).size(), MPI_ERR_RANK);
    give_coordinates(comm, rank, capacity, coordinates);
  });
}

int MPI_Cart_rank(MPI_Comm comm, const int coordinates[], int* rank) {
  return guarded(__func__, comm, [&] {
    const int found = rank_at(grid_of(comm), coordinates);
    require(found != MPI_PROC_NULL, MPI_ERR_ARG);
    give(rank, found);
  });
}

int MPI_Cart_shift(MPI_Comm comm, int direction, int steps, int* source, int* destination) {
  return guarded(__func__, comm, [&] {
    const Grid& grid = grid_of(comm);
    require(direction >= 0 && static_cast<size_t>(direction) < grid.size(), MPI_ERR_DIMS);
    std::vector<int> at = coordinates_of(grid, communicator(comm).rank);
    const int own = at[direction];
    at[direction] = own - steps;
    give(source, rank_at(grid, at.data()));
    at[direction] = own + steps;
    give(destination, rank_at(grid, at.data()));
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
