// LayerNormalization and Softmax in one pass: `Subgroup` threads hold a row in their registers.
#pragma once

#include "kernels/loops.cuh"

namespace wb {

template <class T, int Length, int Width, int Subgroup>
class Row {
 public:
  __device__ explicit Row(unsigned thread) : start_(thread / Subgroup * Length), member_(thread % Subgroup) {}

  __device__ void normalize(const T* x, const T* scale, const T* bias, T* y, float epsilon) {
    Vector<T, Width> scales[kPasses], biases[kPasses];
    read(x);
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      scales[pass] = load<Width>(scale, column(pass), has(pass));
      biases[pass] = load<Width>(bias, column(pass), has(pass));
    }
    const float mean = reduced<add<float>>(0, [](float& value) { return value; }) / Length;
    const float squares = reduced<add<float>>(0, [&](float& value) { return value -= mean, value * value; });
    const float gain = 1 / sqrtf(squares / Length + epsilon);
    write(y, [&](int pass, int lane) {
      return values_[pass][lane] * gain * scales[pass][lane] + biases[pass][lane];
    });
  }

  __device__ void softmax(const T* x, T* y) {
    read(x);
    const float largest = reduced<max<float>>(-INFINITY, [](float& value) { return value; });
    const float gain =
        1 / reduced<add<float>>(0, [&](float& value) { return value = expf(value - largest); });
    write(y, [&](int pass, int lane) { return values_[pass][lane] * gain; });
  }

 private:
  static constexpr int kPasses = (Length - 1) / (Width * Subgroup) + 1;

  __device__ int column(int pass) const { return (pass * Subgroup + member_) * Width; }
  __device__ bool has(int pass) const { return (pass + 1) * Subgroup * Width <= Length || column(pass) < Length; }

  __device__ void read(const T* x) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const auto vector = load<Width>(x, start_ + column(pass), has(pass));
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) values_[pass][lane] = vector[lane];
    }
  }

  // `term` may change the value that it is given.
  template <auto Combine, class Term>
  __device__ float reduced(float start, const Term& term) {
    float total[] = {start};
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (!has(pass)) continue;
#pragma unroll
      for (float& value : values_[pass]) total[0] = Combine(total[0], term(value));
    }
    all_reduce<Subgroup, Combine>(total);
    return total[0];
  }

  template <class Result>
  __device__ void write(T* y, const Result& result) const {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      float results[Width];
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) results[lane] = result(pass, lane);
      if (has(pass)) store(y, start_ + column(pass), results);
    }
  }

  const int start_, member_;
  float values_[kPasses][Width];
};

}  // namespace wb
