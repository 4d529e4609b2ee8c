// From a type that is known when the engine starts to the kernel that was compiled for it.
#pragma once

#include "loops.cuh"

namespace wb {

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
  type == Type::uint8 ? action(uint8_t{}) : with_float(type, action);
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
