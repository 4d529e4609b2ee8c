// What generated loops are made of. A loop is a struct with `threads` and `run(memory, thread)`.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "description.h"

namespace wb {

// From compute capability 9.0 on a kernel starts while the one before it still runs. This waits for that
// one's results, and lets the next one start.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// What elements of a type are computed in. Truth values are the floats 0 and 1.
template <class T>
using Kind = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int64_t,
                                std::conditional_t<std::is_same_v<T, double>, double, float>>;

// Consecutive elements that one instruction moves.
template <class T, int Width>
struct alignas(sizeof(T) * Width < 16 ? sizeof(T) * Width : 16) Pack {
  T lanes[Width];

  __device__ Kind<T> operator[](int lane) const { return static_cast<Kind<T>>(lanes[lane]); }
};

template <int Size>
struct Word;
template <>
struct Word<1> {
  using Type = uint8_t;
};
template <>
struct Word<2> {
  using Type = uint16_t;
};
template <>
struct Word<4> {
  using Type = uint32_t;
};
template <>
struct Word<8> {
  using Type = uint2;
};
template <>
struct Word<16> {
  using Type = uint4;
};

// The compiler splits the copy of a struct of halves into single elements; it keeps whole words together.
template <class P>
__device__ void copy_pack(void* to, const void* from) {
  using Type = typename Word<alignof(P)>::Type;
#pragma unroll
  for (int i = 0; i < static_cast<int>(sizeof(P) / sizeof(Type)); ++i) {
    static_cast<Type*>(to)[i] = static_cast<const Type*>(from)[i];
  }
}

template <int Width, class T>
__device__ Pack<T, Width> load(const T* buffer, int index, bool inside = true) {
  Pack<T, Width> pack{};
  if (inside) copy_pack<Pack<T, Width>>(&pack, buffer + index);
  return pack;
}

template <class T>
__device__ Kind<T> element(const T* buffer, int index, bool inside = true) {
  return inside ? static_cast<Kind<T>>(buffer[index]) : 0;
}

template <int Width, class T, class Value>
__device__ void store(T* buffer, int index, const Value (&values)[Width]) {
  Pack<T, Width> pack;
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) pack.lanes[lane] = static_cast<T>(values[lane]);
  copy_pack<Pack<T, Width>>(buffer + index, &pack);
}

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

// x / divisor with the reciprocal worked out in advance. A step of refinement gives the rounded quotient.
__device__ inline float divide(float x, float divisor, float reciprocal) {
  const float quotient = x * reciprocal, refined = fmaf(fmaf(-quotient, divisor, x), reciprocal, quotient);
  return refined == refined ? refined : quotient;
}

// The nearest integer to x, which is within 2^22 of 0: adding 1.5 * 2^23 leaves it in the low bits.
__device__ inline int nearest(float x) { return __float_as_int(x + 12582912.0f) - 0x4b400000; }

// The ways to reduce. Integers wrap around, and unlike fmaxf and fminf, these pass NaN on.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
__device__ T add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
__device__ T mul(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <class T>
__device__ T max(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else
#endif
    return a > b || a != a ? a : b;
}

template <class T>
__device__ T min(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else
#endif
    return a < b || a != a ? a : b;
}

// One thread's totals, combined in pairs.
template <auto Combine, class T, int Width>
__device__ T combined(T (&parts)[Width]) {
#pragma unroll
  for (int half = Width / 2; half > 0; half /= 2) {
#pragma unroll
    for (int i = 0; i < half; ++i) parts[i] = Combine(parts[i], parts[i + half]);
  }
  return parts[0];
}

// Combines the totals of `Team` neighbouring threads, and gives the result to each. That is quicker if it is
// known that all threads of each warp come here.
template <int Team, auto Combine, bool WholeWarps = false, class T, int Width>
__device__ void share(T (&totals)[Width]) {
  const unsigned members =
      WholeWarps ? 0xffffffffu : (0xffffffffu >> (32 - Team)) << (threadIdx.x % 32 / Team * Team);
#pragma unroll
  for (int distance = Team / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (T& total : totals) total = Combine(total, __shfl_xor_sync(members, total, distance));
  }
}

// The argument of a kernel that several steps share, each with offsets of its own.
template <int Count>
struct Placed : Memory {
  size_t places[Count];
};

template <class Places, class Loop>
__global__ void __launch_bounds__(256) single(const __grid_constant__ Places memory) {
  await_inputs();
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread < Loop::threads) Loop::run(memory, thread);
}

}  // namespace wb
