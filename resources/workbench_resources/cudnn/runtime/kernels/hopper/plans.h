// The candidates for a convolution on compute capability 9.0.
//
// A variant is a compiled tile size. The rest is chosen at launch: how many blocks share a multiprocessor,
// how they load pixels and weights, and how deep their rings are. Every combination that fits the layer is
// offered.
#pragma once

#include "core/plan.h"
#include "kernels/hopper/problem.h"

namespace wb::hopper {

// `variants` are the kernels that were compiled for `type`.
std::vector<Candidate> candidates(const Operation& operation, Context& context, Type type,
                                  const std::vector<Variant>& variants);

}  // namespace wb::hopper
