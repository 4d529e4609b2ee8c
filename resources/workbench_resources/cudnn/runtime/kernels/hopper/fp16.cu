#include "kernels/hopper/floats.cuh"

const wb::Family wb::kHopperFp16 = {"hopper", hopper::float_candidates<__half>, nullptr, false};
