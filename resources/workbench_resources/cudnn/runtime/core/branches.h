// Recording steps so that each waits only for those that it must, and branches of a network run side by side.
//
// They are still captured from one stream. Before each step, the nodes that the stream's next work depends on are
// replaced by those that end the steps it needs.
#pragma once

#include "core/device.h"

namespace wb {

class Branches {
 public:
  Branches(const List<Edge>& edges, cudaStream_t stream) : edges_(edges), stream_(stream) {}

  // Steps come in their order. Those whose plans have scratch memory may share it, so they keep that order.
  void begin_step(bool has_scratch);
  void end_step();
  // Has the stream wait for every step, as it must before its capture ends.
  void join();

 private:
  using Nodes = std::vector<cudaGraphNode_t>;

  void depend_on(const std::vector<int>& steps);

  const List<Edge>& edges_;
  const cudaStream_t stream_;
  std::vector<Nodes> ends_;  // For each step so far.
  std::vector<int> unfollowed_;
  int last_with_scratch_ = -1;
};

}  // namespace wb
