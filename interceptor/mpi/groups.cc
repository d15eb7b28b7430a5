// MPI's groups, and the communicators that are made from them.
#include <algorithm>
#include <set>
#include <span>

#include "interceptor/mpi/communicator.h"

namespace reprise::interceptor {
namespace {

using Group = std::vector<int>;  // World ranks.
using Groups = Handles<MPI_Group, Group, MPI_ERR_GROUP>;

MPI_Group empty_group() { return REPRISE_PREDEFINED(MPI_Group, ompi_mpi_group_empty); }

Group group_of(MPI_Group handle) {
  return handle == empty_group() ? Group() : *Groups::get(handle);
}

// The hook `function`, which gives the group that `make` returns.
template <typename Make>
int new_group(const char* function, MPI_Group* out, Make make) {
  return guarded(function, nullptr, [&] {
    Group group = make();
    give(out, group.empty() ? empty_group() : Groups::add(std::move(group)));
  });
}

int rank_in(const Group& group, int world_rank) {
  const auto found = std::find(group.begin(), group.end(), world_rank);
  return found == group.end() ? MPI_UNDEFINED : static_cast<int>(found - group.begin());
}

int member_at(const Group& group, int rank) {
  require(rank >= 0 && static_cast<size_t>(rank) < group.size(), MPI_ERR_RANK);
  return group[rank];
}

template <typename T>
std::span<T> array_of(T* values, int count) {
  require(count == 0 || (count > 0 && values != nullptr), MPI_ERR_ARG);
  return {values, static_cast<size_t>(count)};
}

Group included(const Group& group, std::span<const int> ranks) {
  Group chosen;
  for (const int rank : ranks) chosen.push_back(member_at(group, rank));
  require(std::set(ranks.begin(), ranks.end()).size() == ranks.size(), MPI_ERR_RANK);
  return chosen;
}

Group in_ranges(const Group& group, std::span<int[3]> ranges) {
  std::vector<int> ranks;
  for (const auto& [first, last, stride] : ranges) {
    require(stride != 0 && (first == last || (first < last) == (stride > 0)), MPI_ERR_RANK);
    for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
      member_at(group, static_cast<int>(rank));
      ranks.push_back(static_cast<int>(rank));
    }
  }
  return included(group, ranks);
}

Group without(Group group, const Group& other) {
  const std::set<int> unwanted(other.begin(), other.end());
  std::erase_if(group, [&](int member) { return unwanted.contains(member); });
  return group;
}

int compare(const Group& a, const Group& b) {
  if (a == b) return MPI_IDENT;
  return a.size() == b.size() && without(a, b).empty() ? MPI_SIMILAR : MPI_UNEQUAL;
}

Group subgroup(const MpiCommunicator& parent, MPI_Group handle) {
  Group group = group_of(handle);
  require(without(group, parent.members).empty(), MPI_ERR_GROUP);
  return group;
}

}  // namespace

extern "C" {

int MPI_Comm_group(MPI_Comm comm, MPI_Group* out) {
  return new_group(__func__, out, [&] { return communicator(comm).members; });
}

int MPI_Group_incl(MPI_Group group, int count, const int ranks[], MPI_Group* out) {
  return new_group(__func__, out,
                   [&] { return included(group_of(group), array_of(ranks, count)); });
}

int MPI_Group_excl(MPI_Group group, int count, const int ranks[], MPI_Group* out) {
  return new_group(__func__, out, [&] {
    return without(group_of(group), included(group_of(group), array_of(ranks, count)));
  });
}

int MPI_Group_range_incl(MPI_Group group, int count, int ranges[][3], MPI_Group* out) {
  return new_group(__func__, out,
                   [&] { return in_ranges(group_of(group), array_of(ranges, count)); });
}

int MPI_Group_range_excl(MPI_Group group, int count, int ranges[][3], MPI_Group* out) {
  return new_group(__func__, out, [&] {
    return without(group_of(group), in_ranges(group_of(group), array_of(ranges, count)));
  });
}

int MPI_Group_union(MPI_Group a, MPI_Group b, MPI_Group* out) {
  return new_group(__func__, out, [&] {
    Group all = group_of(a);
    for (const int member : without(group_of(b), all)) all.push_back(member);
    return all;
  });
}

int MPI_Group_intersection(MPI_Group a, MPI_Group b, MPI_Group* out) {
  return new_group(__func__, out,
                   [&] { return without(group_of(a), without(group_of(a), group_of(b))); });
}

int MPI_Group_difference(MPI_Group a, MPI_Group b, MPI_Group* out) {
  return new_group(__func__, out, [&] { return without(group_of(a), group_of(b)); });
}

int MPI_Group_size(MPI_Group group, int* size) {
  return guarded(__func__, nullptr, [&] { give<int>(size, group_of(group).size()); });
}

int MPI_Group_rank(MPI_Group group, int* rank) {
  return guarded(__func__, nullptr, [&] { give(rank, rank_in(group_of(group), world().rank)); });
}

int MPI_Group_translate_ranks(MPI_Group from, int count, const int ranks[], MPI_Group to,
                              int results[]) {
  return guarded(__func__, nullptr, [&] {
    const Group source = group_of(from);
    const Group target = group_of(to);
    auto result = array_of(results, count).begin();
    for (const int rank : array_of(ranks, count)) {
      *result++ = rank == MPI_PROC_NULL ? rank : rank_in(target, member_at(source, rank));
    }
  });
}

int MPI_Group_compare(MPI_Group a, MPI_Group b, int* result) {
  return guarded(__func__, nullptr, [&] { give(result, compare(group_of(a), group_of(b))); });
}

int MPI_Group_free(MPI_Group* group) {
  return guarded(__func__, nullptr, [&] {
    if (given(group) != empty_group()) Groups::remove(*group);
    *group = REPRISE_PREDEFINED(MPI_Group, ompi_mpi_group_null);
  });
}

int MPI_Comm_compare(MPI_Comm a, MPI_Comm b, int* result) {
  return guarded(__func__, a, [&] {
    const int groups = compare(communicator(a).members, communicator(b).members);
    give<int>(result, groups == MPI_IDENT && a != b ? MPI_CONGRUENT : groups);
  });
}

// Ranks may give different groups, which are then disjoint: so a first member tells them apart.
int MPI_Comm_create(MPI_Comm comm, MPI_Group handle, MPI_Comm* out) {
  return guarded(__func__, comm, [&] {
    const Group group = subgroup(communicator(comm), handle);
    const int rank = rank_in(group, world().rank);
    give(out,
         split(communicator(comm),
               rank == MPI_UNDEFINED ? std::nullopt : std::optional<uint64_t>(group[0]), rank));
  });
}

int MPI_Comm_create_group(MPI_Comm comm, MPI_Group handle, int tag, MPI_Comm* out) {
  return guarded(__func__, comm, [&] {
    const Group group = subgroup(communicator(comm), handle);
    give(out, rank_in(group, world().rank) == MPI_UNDEFINED
                  ? null_communicator()
                  : make_subset(communicator(comm), group, tag));
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
