#include "hopper_floats.cuh"

namespace wb {

const Family kHopperBf16 = {"hopper", hopper::float_candidates<__nv_bfloat16, Arithmetic::bf16>, nullptr,
                            true};

}  // namespace wb
