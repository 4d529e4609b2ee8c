#include "kernels/hopper/quantized.cuh"

const wb::Family wb::kHopperInt8 = {"hopper", hopper::quantized_candidates<uint8_t>, nullptr, false};
