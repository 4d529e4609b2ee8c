#include "kernels/recurrent/plans.cuh"

const wb::Family wb::kRecurrentBf16 = {"persistent", recurrent::tensor_candidates<__nv_bfloat16>, nullptr,
                                       false};
