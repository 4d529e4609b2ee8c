#include "kernels/hopper/floats.cuh"

const wb::Family wb::kHopperLargeBf16 = {"hopper", hopper::large_float_candidates<__nv_bfloat16>, nullptr,
                                         false};
