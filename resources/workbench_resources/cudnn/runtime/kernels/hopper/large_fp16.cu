#include "kernels/hopper/floats.cuh"

const wb::Family wb::kHopperLargeFp16 = {"hopper", hopper::large_float_candidates<__half>, nullptr,
                                         false};
