// A network with ranges, at the sizes that it has been run at.
//
// Tensors are packed at their real size, so each size has its own operations, plans and graph, over the one
// arena and the one set of weights. They are made when a size is first met. Tuning has timed a few sizes,
// and another takes the kernels of the nearest of those, once they have been validated at its own shapes.
#pragma once

#include <list>

#include "core/execution.h"

namespace wb {

struct SizedRun {
  Sizes sizes;
  std::shared_ptr<const Batch> batch;
  Choices choices;
  Graph graph;
  // The workspace moves when it grows, and the graph holds its address.
  size_t workspace_size = 0;
};

class SizedRuns {
 public:
  SizedRuns(const Network& network, const Choices& tuned, bool autotune, Context& context);

  // The inputs and the state stay as they are. Other tensors may be overwritten.
  void select(const Sizes& sizes);
  void select(const std::int64_t* const* input_shapes);
  // Throws if the last selection failed, so that no run follows with the sizes before.
  const SizedRun& selected() const;

  // With a cache. This selects the graph for its length, and throws if the step has no room.
  void begin_step();
  // A step counts once it is queued, and is taken back if it turns out to have failed.
  void count_step();
  void take_back_step() { length_ = length_before_; }
  void clear_cache() { length_ = length_before_ = 0; }
  int cached_positions() const { return length_; }

 private:
  void prepare(SizedRun& run);
  bool reuses_plans(SizedRun& run) const;
  Choice choose(const Sizes& sizes, int step, const Operation& operation);

  const Network& network_;
  const Choices& tuned_;
  const bool autotune_;
  Context& context_;
  std::list<SizedRun> runs_;  // The one that was selected last comes first.
  bool is_selected_ = false;
  int length_ = 0, length_before_ = 0;
};

}  // namespace wb
