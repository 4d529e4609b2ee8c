// The ways to run a convolution with the kernels for compute capability 9.0.
#pragma once

#include "hopper_problem.h"
#include "plan.h"

namespace wb::hopper {

// `variants` are the kernels that were compiled for `arithmetic`.
std::vector<Candidate> candidates(const Operation& operation, Context& context, Arithmetic arithmetic,
                                  const std::vector<Variant>& variants);

}  // namespace wb::hopper
