// What every kernel is made of: vector loads and stores, conversions, and reductions within a warp.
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

// E4M3, which rounds to the nearest and saturates at 448. GPUs have it from compute capability 8.9 on.
struct Fp8 {
  uint8_t bits;

  Fp8() = default;
  __device__ explicit Fp8(float x) : bits(static_cast<uint8_t>(pair_of(x, 0))) {}
  __device__ explicit operator float() const { return widened(bits).x; }

  static __device__ uint16_t pair_of([[maybe_unused]] float first, [[maybe_unused]] float second) {
    uint16_t pair = 0;
#if __CUDA_ARCH__ >= 890
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(first), "f"(second));
#else
    __trap();
#endif
    return pair;
  }
  static __device__ float2 widened([[maybe_unused]] uint16_t pair) {
    uint32_t halves = 0;
#if __CUDA_ARCH__ >= 890
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
#else
    __trap();
#endif
    return __half22float2(reinterpret_cast<const __half2&>(halves));
  }
};

// What tensor cores sum products of a type in.
template <class T>
using SumType = std::conditional_t<std::is_same_v<T, uint8_t>, int, float>;

// What elements of a type are computed in. Truth values are the floats 0 and 1.
template <class T>
using ComputeType = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int64_t,
                                       std::conditional_t<std::is_same_v<T, double>, double, float>>;

// Consecutive elements that one instruction moves.
template <class T, int Width>
struct alignas(sizeof(T) * Width < 16 ? sizeof(T) * Width : 16) Vector {
  T lanes[Width];

  __device__ ComputeType<T> operator[](int lane) const { return static_cast<ComputeType<T>>(lanes[lane]); }
};

// The unsigned type of `Size` bytes.
template <int Size>
using Word =
    std::conditional_t<Size <= 2, std::conditional_t<Size == 1, uint8_t, uint16_t>,
                       std::conditional_t<Size == 4, uint32_t, std::conditional_t<Size == 8, uint2, uint4>>>;

// The compiler splits the copy of a struct of halves into single elements; it keeps whole words together.
template <class P>
__device__ void copy_vector(void* to, const void* from) {
  using Type = Word<alignof(P)>;
#pragma unroll
  for (int i = 0; i < static_cast<int>(sizeof(P) / sizeof(Type)); ++i) {
    static_cast<Type*>(to)[i] = static_cast<const Type*>(from)[i];
  }
}

template <int Width, class T>
__device__ Vector<T, Width> load(const T* buffer, int index, bool inside = true) {
  Vector<T, Width> vector{};
  if (inside) copy_vector<Vector<T, Width>>(&vector, buffer + index);
  return vector;
}

template <class T>
__device__ ComputeType<T> element(const T* buffer, int index, bool inside = true) {
  return inside ? static_cast<ComputeType<T>>(buffer[index]) : 0;
}

template <int Width, class T, class Value>
__device__ void store(T* buffer, int index, const Value (&values)[Width]) {
  Vector<T, Width> vector;
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) vector.lanes[lane] = static_cast<T>(values[lane]);
  copy_vector<Vector<T, Width>>(buffer + index, &vector);
}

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

// Combines the accumulators of `Subgroup` neighbouring threads, and gives the result to each. That is quicker
// if it is known that all threads of each warp come here.
template <int Subgroup, auto Combine, bool WholeWarps = false, class T, int Width>
__device__ void all_reduce(T (&totals)[Width]) {
  const unsigned members =
      WholeWarps ? 0xffffffffu : (0xffffffffu >> (32 - Subgroup)) << (threadIdx.x % 32 / Subgroup * Subgroup);
#pragma unroll
  for (int distance = Subgroup / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (T& total : totals) total = Combine(total, __shfl_xor_sync(members, total, distance));
  }
}

template <class T>
constexpr Type kTypeOf = std::is_same_v<T, Fp8>      ? Type::fp8
                         : sizeof(T) == 1            ? Type::uint8
                         : std::is_same_v<T, __half> ? Type::fp16
                         : sizeof(T) == 2            ? Type::bf16
                         : sizeof(T) == 4            ? Type::fp32
                                                     : Type::fp64;

// Calls `action` with a zero of a type of float.
template <class Action>
void with_float(Type type, const Action& action) {
  if (type == Type::fp16) action(__half{});
  if (type == Type::bf16) action(__nv_bfloat16{});
  if (type == Type::fp32) action(float{});
  if (type == Type::fp64) action(double{});
}

template <class Action>
void with_type(Type type, const Action& action) {
  if (type == Type::uint8) action(uint8_t{});
  if (type == Type::fp8) action(Fp8{});
  with_float(type, action);
}

// Two 16-bit floats in one register.
template <class T>
struct Two;

template <>
struct Two<__half> {
  using Type = __half2;
  static __device__ Type rounded(float first, float second) { return __floats2half2_rn(first, second); }
  static __device__ float2 widened(uint32_t bits) { return __half22float2(reinterpret_cast<Type&>(bits)); }
};

template <>
struct Two<__nv_bfloat16> {
  using Type = __nv_bfloat162;
  static __device__ Type rounded(float first, float second) { return __floats2bfloat162_rn(first, second); }
  static __device__ float2 widened(uint32_t bits) {
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000)};
  }
};

template <class Pair>
__device__ uint32_t bits_of(Pair pair) {
  return reinterpret_cast<const uint32_t&>(pair);
}

}  // namespace wb
