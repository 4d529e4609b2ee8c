#include "kernels/recurrent/plans.cuh"

const wb::Family wb::kRecurrentFp16 = {"persistent", recurrent::tensor_candidates<__half>, nullptr, false};
