#include "kernels/hopper/floats.cuh"

const wb::Family wb::kHopperBf16 = {"hopper", hopper::float_candidates<__nv_bfloat16>, nullptr, false};
