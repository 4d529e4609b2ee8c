#include "hopper_floats.cuh"

namespace wb {

const Family kHopperFp16 = {"hopper", hopper::float_candidates<__half, Arithmetic::fp16>, nullptr, true};

}  // namespace wb
