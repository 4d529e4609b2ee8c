// What generated loops are made of. A loop is a struct with `threads` and `run(memory, thread)`.
#pragma once

#include "kernels/primitives.cuh"

namespace wb {

// Sets every element of an array, or of an array of arrays.
template <class T, int Count, class Value>
__device__ void fill(T (&values)[Count], Value value) {
#pragma unroll
  for (T& item : values) {
    if constexpr (std::is_array_v<T>) {
      fill(item, value);
    } else {
      item = value;
    }
  }
}

template <class T>
__device__ float round_to(float x) {
  return static_cast<float>(static_cast<T>(x));
}

// As the low bits of 2^23, a byte becomes a float faster than by conversion.
__device__ inline float byte_as_float(int64_t byte) {
  return __uint_as_float(0x4b000000 | static_cast<uint32_t>(byte)) - 8388608.0f;
}

// Loops hold fp8 as the bits of a byte.
__device__ inline int64_t to_e4m3(float x) { return Fp8(x).bits; }
__device__ inline float from_e4m3(int64_t byte) { return Fp8::widened(static_cast<uint16_t>(byte)).x; }

// x / divisor with the reciprocal worked out in advance. A step of refinement gives the rounded quotient.
__device__ inline float divide(float x, float divisor, float reciprocal) {
  const float quotient = x * reciprocal, refined = fmaf(fmaf(-quotient, divisor, x), reciprocal, quotient);
  return refined == refined ? refined : quotient;
}

// The nearest integer to x, which is within 2^22 of 0: adding 1.5 * 2^23 leaves it in the low bits.
__device__ inline int nearest(float x) { return __float_as_int(x + 12582912.0f) - 0x4b400000; }

// One thread's accumulators, combined in pairs.
template <auto Combine, class T, int Width>
__device__ T reduce_lanes(T (&lanes)[Width]) {
#pragma unroll
  for (int half = Width / 2; half > 0; half /= 2) {
#pragma unroll
    for (int i = 0; i < half; ++i) lanes[i] = Combine(lanes[i], lanes[i + half]);
  }
  return lanes[0];
}

// The argument of a kernel that several steps share, each with offsets of its own.
template <int Count>
struct Placed : Memory {
  size_t places[Count];
};

// The `threads` of a loop that counts its own, from the sizes of the run.
constexpr unsigned kAnyThreads = ~0u;

template <class Places, class Loop>
__global__ void __launch_bounds__(256) single(const __grid_constant__ Places memory) {
  await_inputs();
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread < Loop::threads) Loop::run(memory, thread);
}

}  // namespace wb
