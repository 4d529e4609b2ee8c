// Running many batches, so that the copies of one overlap the computing of another.
//
// Batches take turns with two slots on the GPU. While the network's stream computes batch n out of one, a second
// stream takes the outputs of n - 1 out of the other, and puts the inputs of n + 1 there. A copy of pageable memory
// blocks the host but not the network's stream, so the caller's arrays need not be pinned.
#pragma once

#include <cstdint>

#include "core/device.h"

namespace wb {

class Overlap {
 public:
  // `batch` and `graph` are the network at one batch size, with its tensors in `arena`.
  Overlap(const Batch& batch, const Graph& graph, char* arena, cudaStream_t stream);

  bool is_of(const Batch& batch) const { return &batch == &batch_; }

  // Each array holds `count` batches. Gives the status of the first that has one, at which it stops, or else 0.
  std::int64_t run(size_t count, const void* const* inputs, void* const* outputs);

 private:
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;
  struct Slot {
    std::vector<DeviceMemory> inputs, outputs;
    DeviceMemory status;
    Event uploaded, computed;
  };

  void start(size_t number, const void* const* inputs);
  std::int64_t finish(size_t number, void* const* outputs);

  const Batch& batch_;
  const Graph& graph_;
  char* const arena_;
  const cudaStream_t computing_;
  const Stream copying_;
  Slot slots_[2];
};

}  // namespace wb
