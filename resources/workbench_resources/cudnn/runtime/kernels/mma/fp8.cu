#include "kernels/mma/plans.cuh"

const wb::Family wb::kMmaFp8 = {"mma", mma::quantized_candidates<Fp8>, nullptr, false};
