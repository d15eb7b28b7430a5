// Finds when a read sees bytes that the launch has already written: by the same thread, or by
// another of its block with a barrier in between.
//
// It guesses which thread and iteration would have written them, and gives the condition that the
// guess is right. So a bad guess costs only precision.
#pragma once

#include "analysis/summary/references.h"

namespace reprise::ir {

class ReadBack {
 public:
  ReadBack(Graph& graph, const std::vector<Event>& events);

  // The read's guard, less the cases in which one of the writes has come first. They must have the
  // read's base. Unless `thorough`, it looks only for a write to the very same expression.
  NodeId unwritten(const Reference& read, const std::vector<const Reference*>& writes,
                   bool thorough);

  // A condition that holds wherever scheduling may choose what a read of shared memory sees, given
  // all the writes that may reach its variable.
  NodeId racing(const Reference& read, const std::vector<const Reference*>& writes);

 private:
  NodeId unwritten_by_block(const Reference& read, const std::vector<const Reference*>& writes,
                            NodeId remaining, const Event* last_write);
  bool passes_every_barrier(const Reference& read);
  NodeId for_some_thread(NodeId condition, Substitution& known);
  NodeId has_one_writer(const Reference& write);

  Graph& graph_;
  std::vector<const Event*> barriers_;
  int guesses_left_;
};

}  // namespace reprise::ir
