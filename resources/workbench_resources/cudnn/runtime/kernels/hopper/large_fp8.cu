#include "kernels/hopper/quantized.cuh"

const wb::Family wb::kHopperLargeFp8 = {"hopper", hopper::large_quantized_candidates<Fp8>, nullptr,
                                         false};
