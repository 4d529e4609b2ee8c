// Division by a number that is known before the launch, with one multiplication.
#pragma once

#include <cstdint>

namespace wb {

struct Divisor {
  unsigned value;
  uint64_t inverse;

  static Divisor of(int value) { return {unsigned(value), (uint64_t{1} << 63) / value + 1}; }
};

#ifdef __CUDACC__
// For numbers below 2^31.
__device__ inline unsigned operator/(unsigned number, Divisor divisor) {
  return __umul64hi(2 * number, divisor.inverse);
}
__device__ inline unsigned operator%(unsigned number, Divisor divisor) {
  return number - number / divisor * divisor.value;
}
#endif

}  // namespace wb
