#include "kernels/mma/plans.cuh"

const wb::Family wb::kMmaBf16 = {"mma", mma::float_candidates<__nv_bfloat16>, nullptr, false};
