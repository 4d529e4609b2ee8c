// Activations in the kernels' epilogues.
//
// A clamp, such as ReLU, is two numbers that any kernel applies. Every other activation is a struct that the
// compiler writes from its table, into generated/activations.cuh:
//
//   struct Function0 {
//     static constexpr bool kFollowsResidual = false, kPrecedesResidual = false;
//     static __device__ float exact(float x);
//     static __device__ float fast(float x);  // For results that are rounded to 16 or 8 bits.
//   };
//   using Functions = FunctionTable<Function0>;
//
// The kernels are compiled against that header, so they hold the code of the network's own activations and of
// no others. Each branches once, outside its loop over the results.
#pragma once

#include "kernels/primitives.cuh"

namespace wb {

template <class... Function>
struct FunctionTable {
  static constexpr int kCount = sizeof...(Function);

  // Calls `action` with the function of that number. False if there is none.
  template <class Action>
  __device__ static bool dispatch([[maybe_unused]] int number, [[maybe_unused]] const Action& action) {
    [[maybe_unused]] int each = 0;
    return ((number == each++ && (action(Function{}), true)) || ...);
  }
};

__device__ inline float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// x / 2 * (1 + tanh(x * (a + b x^2 + c x^4))), the form of SiLU and GELU that takes one special function.
// From x = 6 on the tanh is 1, and the polynomial is held so that it cannot turn back.
__device__ inline float tanh_gate(float x, float a, float b, float c) {
  const float square = c < 0 ? fminf(x * x, 36) : x * x, half = 0.5f * x;
  const float slope = b == 0 ? a : fmaf(square, c == 0 ? b : fmaf(square, c, b), a);
  return fmaf(half, fast_tanh(x * slope), half);
}

}  // namespace wb

#include "generated/activations.cuh"

namespace wb {

// Applies one of the network's functions, if it is one of those that come before the residual, or else of the
// others.
template <bool BeforeResidual, bool Exact, class T, int Count>
__device__ bool apply_function(T (&values)[Count], int number) {
  return Functions::dispatch(number, [&](auto function) {
    if constexpr (decltype(function)::kPrecedesResidual == BeforeResidual) {
#pragma unroll
      for (T& value : values) value = Exact ? function.exact(value) : function.fast(value);
    }
  });
}

// `add_residual` is called before the activation or after it, as the layer has it. A clamp always follows it.
template <bool Exact = false, class T, int Count, class Action>
__device__ void activate(T (&values)[Count], const Activation& activation, const Action& add_residual) {
  apply_function<true, Exact>(values, activation.function);
  add_residual();
  if (apply_function<false, Exact>(values, activation.function)) return;
#pragma unroll
  for (T& value : values) value = wb::min<T>(wb::max<T>(value, activation.lowest), activation.highest);
}

template <bool Exact = false, class T, int Count>
__device__ void activate(T (&values)[Count], const Activation& activation) {
  activate<Exact>(values, activation, [] {});
}

}  // namespace wb
