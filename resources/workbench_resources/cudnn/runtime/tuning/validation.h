// Validating and timing candidates, on random data in the operation's own place in the arena.
//
// A fast kernel that is wrong must never be chosen, so each candidate's outputs are compared with those of
// the direct kernel. For a large layer the direct kernel computes only a sample of them.
#pragma once

#include "core/plan.h"
#include "core/shapes.h"

namespace wb {

// Fills `count` elements with seeded numbers: floats from -1 to 1, or bytes that are mostly low.
void fill_randomly(void* tensor, size_t count, Type type, cudaStream_t stream);

// The microseconds that the work of `enqueue` takes, on whatever the arena holds.
float time_alone(const std::function<void()>& enqueue, Context& context);

// With a full stop in any locale.
std::string one_decimal(float number);

class Validator {
 public:
  Validator(const Operation& operation, Context& context);

  // Whether the plan's outputs are as accurate as the operation's arithmetic allows.
  bool accepts(const Plan& plan);
  // Whether the operation is so large that only an evenly spaced sample of its outputs is compared.
  bool is_sampled() const { return stride_ > 1; }

 private:
  void copy_output(void* to, const void* from);

  const Operation& operation_;
  Context& context_;
  const Footprint footprint_;
  const int stride_;
  DeviceMemory before_, expected_, extremes_;
};

}  // namespace wb
