// Activations for results that are then rounded to 16 bits, which hides the error of the fast tanh.
#pragma once

#include "kernels/primitives.cuh"

namespace wb {

__device__ inline float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// x / 2 * (1 + tanh(x * polynomial(x * x))) is SiLU, or GELU to within 3e-5. Past `cap` the tanh is 1.
struct Gate {
  float a, b, c, cap;

  __host__ __device__ static Gate of(Activation activation) {
    if (activation == Activation::gelu) return {0.79750788f, 0.037005646f, -0.00035151679f, 36};
    return activation == Activation::silu ? Gate{0.5f, 0, 0, 0} : Gate{0.79788456f, 0.035677408f, 0, 36};
  }
  __device__ float operator()(float x) const {
    const float square = fminf(x * x, cap), half = 0.5f * x;
    return fmaf(half, fast_tanh(x * fmaf(square, fmaf(square, c, b), a)), half);
  }
};

// Any activation but HardSwish, with its constants worked out before the launch.
struct Activator {
  bool is_gated;
  Gate gate;
  float lowest, highest;

  static Activator of(Activation activation) {
    return {activation > Activation::relu6, Gate::of(activation),
            activation == Activation::none ? -INFINITY : 0, activation == Activation::relu6 ? 6 : INFINITY};
  }

  template <int Count>
  __device__ void apply(float (&values)[Count]) const {
    if (is_gated) {
#pragma unroll
      for (float& value : values) value = gate(value);
    } else {
#pragma unroll
      for (float& value : values) value = wb::min(wb::max(value, lowest), highest);
    }
  }
};

}  // namespace wb
