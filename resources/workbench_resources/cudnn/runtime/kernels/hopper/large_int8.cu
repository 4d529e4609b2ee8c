#include "kernels/hopper/quantized.cuh"

const wb::Family wb::kHopperLargeInt8 = {"hopper", hopper::large_quantized_candidates<uint8_t>, nullptr,
                                         false};
