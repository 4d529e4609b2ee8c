// Requantization, the epilogue that all int8 convolutions share: their scaled sums get the residual and the
// activation in fp32, and are stored as floats or rounded to uint8 for the next layer.
#pragma once

#include "kernels/activations.cuh"

namespace wb {

// `Requantization` with its addresses. Each call handles `Count` consecutive filters of one pixel.
struct Requantizer {
  const float *scales, *bias;
  const void* residual;
  void* y;
  Requantization requantization;
  int residual_pitch, y_pitch, function;

  static Requantizer of(const Convolution& layer, const Memory& memory) {
    return {memory.weight<float>(layer.requantization.scales),
            memory.weight<float>(layer.bias),
            memory.tensor<char>(layer.residual),
            memory.tensor<char>(layer.y),
            layer.requantization,
            layer.residual_pitch(),
            layer.y_pitch(),
            layer.activation.function};
  }

  template <int Count>
  using Bytes = Vector<uint32_t, (Count + 3) / 4>;

  // A uint8 residual is fetched ahead, so that its latency passes while the sums are made.
  template <int Count>
  __device__ Bytes<Count> fetch(int pixel, int filter, bool inside) const {
    Bytes<Count> quantized{};
    if (inside && residual && requantization.residual_type == Type::uint8) {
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
  template <bool Exact = false, int Count>
  __device__ void finish(float (&values)[Count], const Bytes<Count>& quantized, int pixel, int filter) const {
    apply_function<true, Exact>(values, function);
    if (residual && requantization.residual_type == Type::uint8) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        // As the low bits of 2^23, a byte becomes a float faster than by conversion.
        const float byte = __uint_as_float(__byte_perm(quantized.lanes[i / 4], 0x4b000000, 0x7440 + i % 4));
        values[i] = fmaf(byte - 8388608.0f, requantization.residual_scale, values[i]);
      }
    } else if (residual) {
      const auto floats = load<Count>(static_cast<const __half*>(residual), pixel * residual_pitch + filter);
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = fmaf(floats[i], requantization.residual_scale, values[i]);
    }
    if (apply_function<false, Exact>(values, function)) {
#pragma unroll
      for (float& value : values) value = fmaf(value, requantization.y_scale, requantization.y_zero);
    }
    if (requantization.clamps) {
#pragma unroll
      for (float& value : values) value = fminf(fmaxf(value, requantization.lowest), requantization.highest);
    }
    const int index = pixel * y_pitch + filter;
    if (requantization.y_type == Type::uint8) {
      store_quantized(values, static_cast<uint8_t*>(y) + index);
    } else if (requantization.y_type == Type::fp16) {
      store(static_cast<__half*>(y), index, values);
    } else {
      store(static_cast<float*>(y), index, values);
    }
  }

 private:
  // Shifts `word` up by two bytes, and puts two saturated bytes below.
  static __device__ uint32_t pushed(uint32_t word, float first, float second) {
    asm("{\n.reg .s32 low, high;\ncvt.rni.s32.f32 low, %1;\ncvt.rni.s32.f32 high, %2;\n"
        "cvt.pack.sat.u8.s32.b32 %0, high, low, %0;\n}"
        : "+r"(word)
        : "f"(first), "f"(second));
    return word;
  }

  template <int Count>
  static __device__ void store_quantized(const float (&values)[Count], uint8_t* to) {
    if constexpr (Count < 4) {
      *reinterpret_cast<Word<Count>*>(to) = static_cast<Word<Count>>(pushed(0, values[0], values[Count - 1]));
    } else {
      Bytes<Count> quantized;
#pragma unroll
      for (int i = 0; i < Count; i += 4) {
        quantized.lanes[i / 4] = pushed(pushed(0, values[i + 2], values[i + 3]), values[i], values[i + 1]);
      }
      copy_vector<Bytes<Count>>(to, &quantized);
    }
  }
};

}  // namespace wb
