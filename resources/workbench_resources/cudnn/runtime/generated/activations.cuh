// The activations of an engine that generates none of its own.
#pragma once

namespace wb {

struct Gelu {
  static constexpr bool kFollowsResidual = false;
  static __device__ float exact(float x) { return 0.5f * x * (1 + erff(x * 0.70710678f)); }
  static __device__ float fast(float x) { return tanh_gate(x, 0.79750788f, 0.037005646f, -0.00035151679f); }
};

struct GeluTanh {
  static constexpr bool kFollowsResidual = false;
  static __device__ float exact(float x) {
    return 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
  }
  static __device__ float fast(float x) { return tanh_gate(x, 0.79788456f, 0.035677408f, 0); }
};

struct Silu {
  static constexpr bool kFollowsResidual = false;
  static __device__ float exact(float x) { return x / (1 + expf(-x)); }
  static __device__ float fast(float x) { return tanh_gate(x, 0.5f, 0, 0); }
};

struct HardSwish {
  static constexpr bool kFollowsResidual = false;
  static __device__ float exact(float x) { return x * __saturatef(fmaf(x, 1.0f / 6, 0.5f)); }
  static __device__ float fast(float x) { return x * __saturatef(fmaf(x, 1.0f / 6, 0.5f)); }
};

using Functions = FunctionTable<Gelu, GeluTanh, Silu, HardSwish>;

}  // namespace wb
