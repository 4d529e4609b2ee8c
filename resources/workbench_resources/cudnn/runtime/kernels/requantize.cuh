// Requantization, the epilogue that all int8 and fp8 convolutions share: their scaled sums get the residual
// and the activation in fp32, and are stored as floats or rounded to bytes for the next layer.
#pragma once

#include "kernels/activations.cuh"
#include "kernels/bytes.cuh"

namespace wb {

// `Requantization` with its addresses. Each call handles `Count` consecutive filters of one pixel. `Byte` is
// the type of the layer's input, which a quantized residual and a quantized result also have.
struct Requantizer {
  const float *scales, *bias, *gains;
  const void* residual;
  void* y;
  Requantization requantization;
  int residual_pitch, y_pitch, function;

  static Requantizer of(const Convolution& layer, const Memory& memory) {
    return {memory.weight<float>(layer.requantization.scales),
            memory.weight<float>(layer.bias),
            memory.weight<float>(layer.requantization.gains),
            memory.tensor<char>(layer.residual),
            memory.tensor<char>(layer.y),
            layer.requantization,
            layer.residual_pitch(),
            layer.y_pitch(),
            layer.activation.function};
  }

  __host__ __device__ bool adds_bytes() const {
    return residual && requantization.residual_type != Type::fp16;
  }

  // A quantized residual is fetched ahead, so that its latency passes while the sums are made.
  template <int Count>
  __device__ Bytes<Count> fetch(int pixel, int filter, bool inside) const {
    Bytes<Count> quantized{};
    if (inside && adds_bytes()) {
      const uint8_t* first = static_cast<const uint8_t*>(residual) + (pixel * residual_pitch + filter);
      if constexpr (Count < 4) {
        quantized.lanes[0] = *reinterpret_cast<const Word<Count>*>(first);
      } else {
        copy_vector<Bytes<Count>>(&quantized, first);
      }
    }
    return quantized;
  }

  // `values` have their scales and biases already.
  template <class Byte, bool Exact = false, int Count>
  __device__ void finish(float (&values)[Count], const Bytes<Count>& quantized, int pixel, int filter) const {
    transform<Byte, Exact>(values, quantized, pixel, filter);
    write<Byte>(values, pixel, filter);
  }

  template <class Byte, bool Exact = false, int Count>
  __device__ void transform(float (&values)[Count], const Bytes<Count>& quantized, int pixel,
                            int filter) const {
    apply_function<true, Exact>(values, function);
    if (adds_bytes()) {
      add_bytes<Byte>(values, quantized);
    } else if (residual) {
      const auto floats = load<Count>(static_cast<const __half*>(residual), pixel * residual_pitch + filter);
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = fmaf(floats[i], requantization.residual_scale, values[i]);
    }
    if (apply_function<false, Exact>(values, function)) rescale(values, filter);
    if (requantization.clamps) {
#pragma unroll
      for (float& value : values) value = fminf(fmaxf(value, requantization.lowest), requantization.highest);
    }
  }

  template <class Byte, int Count>
  __device__ void add_bytes(float (&values)[Count], const Bytes<Count>& quantized) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      values[i] = fmaf(value_in<Byte>(quantized.lanes[i / 4], i % 4), requantization.residual_scale, values[i]);
    }
  }

  template <class Byte, int Count>
  __device__ void write(const float (&values)[Count], int pixel, int filter) const {
    const int index = pixel * y_pitch + filter;
    if (requantization.y_type == kTypeOf<Byte>) {
      store_quantized(static_cast<Byte*>(y) + index, values);
    } else if (requantization.y_type == Type::fp16) {
      store(static_cast<__half*>(y), index, values);
    } else {
      store(static_cast<float*>(y), index, values);
    }
  }

 private:
  template <int Count>
  __device__ void rescale(float (&values)[Count], int filter) const {
    if (gains) {
      const auto own = load<Count>(gains, filter);
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = fmaf(values[i], own[i], requantization.y_zero);
    } else {
#pragma unroll
      for (float& value : values) value = fmaf(value, requantization.y_scale, requantization.y_zero);
    }
  }
};

// A sum in another unit.
__device__ inline int rescaled(int sum, float ratio) { return __float2int_rn(float(sum) * ratio); }
__device__ inline float rescaled(float sum, float ratio) { return sum * ratio; }

}  // namespace wb
