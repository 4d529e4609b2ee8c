#include "kernels/mma/plans.cuh"

const wb::Family wb::kMmaInt8 = {"mma", mma::quantized_candidates<uint8_t>, nullptr, false};
