// An MPI program that makes every supported call, for comparing two implementations.
#pragma once

#include <string>

namespace reprise {

// A line for each call, with a hash of all the memory that it may have changed on this rank.
std::string mpi_transcript();
// The part of it on datatypes, groups, grids, attributes and requests.
std::string objects_transcript();

}  // namespace reprise
