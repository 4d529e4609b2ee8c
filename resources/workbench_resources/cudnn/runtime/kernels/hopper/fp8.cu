#include "kernels/hopper/quantized.cuh"

const wb::Family wb::kHopperFp8 = {"hopper", hopper::quantized_candidates<Fp8>, nullptr, false};
