// LayerNormalization and Softmax in one pass: `Subgroup` threads hold a row in their registers.
//
// Generated code puts these steps together. A residual sum that is normalized and quantized takes:
//
//   row.compute(...), row.write(sum), row.normalize(epsilon), row.write(bytes, affine)
#pragma once

#include "kernels/bytes.cuh"
#include "kernels/loops.cuh"

namespace wb {

// It stands in for the result of a generated loop, which then stays in registers, rounded to `T`.
template <class T>
struct Registers {
  float* values;
};

template <int Width, class T>
__device__ void store(Registers<T> to, int, const float (&values)[Width]) {
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) to.values[lane] = round_to<T>(values[lane]);
}

template <class T, int Length, int Width, int Subgroup>
class Row {
  static constexpr int kPasses = (Length - 1) / (Width * Subgroup) + 1;

 public:
  // A scale and a bias for each column.
  template <class Factor>
  struct Affine {
    Vector<Factor, Width> scales[kPasses], biases[kPasses];
  };

  __device__ explicit Row(unsigned thread) : row_(thread / Subgroup), member_(thread % Subgroup) {}

  __device__ void read(const T* x) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const auto vector = load<Width>(x, row_ * Length + column(pass), has(pass));
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) values_[pass][lane] = vector[lane];
    }
  }

  // `loop` is the body of a generated loop, each of whose threads gives `Width` elements.
  template <class Loop>
  __device__ void compute(const Loop& loop) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      fill(values_[pass], 0.0f);
      if (has(pass)) loop(row_ * (Length / Width) + pass * Subgroup + member_, Registers<T>{values_[pass]});
    }
  }

  template <class Factor>
  __device__ Affine<Factor> affine(const Factor* scale, const Factor* bias) const {
    Affine<Factor> found;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      found.scales[pass] = load<Width>(scale, column(pass), has(pass));
      found.biases[pass] = load<Width>(bias, column(pass), has(pass));
    }
    return found;
  }

  // The row that `places` holds for this one.
  __device__ int place_in(const int* places) const { return places[row_]; }
  // What is written from here on goes to that row.
  __device__ void move_to(int row) { row_ = row; }

  __device__ void normalize(float epsilon) {
    const float mean = reduced<add<float>>(0, [](float& value) { return value; }) / Length;
    const float squares = reduced<add<float>>(0, [&](float& value) { return value -= mean, value * value; });
    multiply(1 / sqrtf(squares / Length + epsilon));
  }

  __device__ void softmax() {
    const float largest = reduced<max<float>>(-INFINITY, [](float& value) { return value; });
    multiply(1 / reduced<add<float>>(0, [&](float& value) { return value = expf(value - largest); }));
  }

  __device__ void write(T* y) const {
    write_each(y, [](float value, int, int) { return value; });
  }

  template <class Result, class Factor>
  __device__ void write(Result* y, const Affine<Factor>& by) const {
    write_each(y, [&](float value, int pass, int lane) {
      return fmaf(value, by.scales[pass][lane], by.biases[pass][lane]);
    });
  }

 private:
  __device__ int column(int pass) const { return (pass * Subgroup + member_) * Width; }
  __device__ bool has(int pass) const {
    return (pass + 1) * Subgroup * Width <= Length || column(pass) < Length;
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

  __device__ void multiply(float gain) {
#pragma unroll
    for (int i = 0; i < kPasses * Width; ++i) values_[i / Width][i % Width] *= gain;
  }

  template <class Result, class Change>
  __device__ void write_each(Result* y, const Change& change) const {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      float results[Width];
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) results[lane] = change(values_[pass][lane], pass, lane);
      if (!has(pass)) continue;
      if constexpr (sizeof(Result) == 1) {
        store_quantized(y + (row_ * Length + column(pass)), results);
      } else {
        store(y, row_ * Length + column(pass), results);
      }
    }
  }

  unsigned row_;
  const int member_;
  float values_[kPasses][Width];
};

}  // namespace wb
