#include "kernels/mma/plans.cuh"

const wb::Family wb::kMmaFp16 = {"mma", mma::float_candidates<__half>, nullptr, false};
