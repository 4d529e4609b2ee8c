// The end of an int8 convolution, which all its kernels share.
#pragma once

#include "loops.cuh"

namespace wb {

// `Rescaling` with its addresses. Each call handles `Count` consecutive filters of one pixel.
struct Rescaler {
  const float *scales, *bias;
  const void* residual;
  void* y;
  Rescaling rescaling;

  static Rescaler of(const Convolution& layer, const Memory& memory) {
    return {memory.weight<float>(layer.rescaling.scales), memory.weight<float>(layer.bias),
            memory.tensor<char>(layer.residual), memory.tensor<char>(layer.y), layer.rescaling};
  }

  template <int Count>
  using Levels = Pack<uint32_t, (Count + 3) / 4>;

  // A uint8 residual is fetched ahead, so that its latency passes while the sums are made.
  template <int Count>
  __device__ Levels<Count> fetch(int index, bool inside) const {
    Levels<Count> levels{};
    if (inside && residual && rescaling.residual_type == Type::uint8) {
      const uint8_t* first = static_cast<const uint8_t*>(residual) + index;
      if constexpr (Count < 4) {
        levels.lanes[0] = *reinterpret_cast<const typename Word<Count>::Type*>(first);
      } else {
        copy_pack<Levels<Count>>(&levels, first);
      }
    }
    return levels;
  }

  // `values` have their scales and biases already.
  template <int Count>
  __device__ void finish(float (&values)[Count], const Levels<Count>& levels, int index) const {
    if (residual && rescaling.residual_type == Type::uint8) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        // `byte_as_float`, with one instruction to pick the byte and to place it.
        const float level = __uint_as_float(__byte_perm(levels.lanes[i / 4], 0x4b000000, 0x7440 + i % 4));
        values[i] = fmaf(level - 8388608.0f, rescaling.residual_scale, values[i]);
      }
    } else if (residual) {
      const auto floats = load<Count>(static_cast<const __half*>(residual), index);
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = fmaf(floats[i], rescaling.residual_scale, values[i]);
    }
    if (rescaling.clamps) {
#pragma unroll
      for (float& value : values) value = fminf(fmaxf(value, rescaling.lowest), rescaling.highest);
    }
    if (rescaling.y_type == Type::uint8) {
      store_levels(values, static_cast<uint8_t*>(y) + index);
    } else if (rescaling.y_type == Type::fp16) {
      store(static_cast<__half*>(y), index, values);
    } else {
      store(static_cast<float*>(y), index, values);
    }
  }

 private:
  // Shifts `word` up by two bytes, and puts two saturated levels below.
  static __device__ uint32_t pushed(uint32_t word, float first, float second) {
    asm("{\n.reg .s32 low, high;\ncvt.rni.s32.f32 low, %1;\ncvt.rni.s32.f32 high, %2;\n"
        "cvt.pack.sat.u8.s32.b32 %0, high, low, %0;\n}"
        : "+r"(word)
        : "f"(first), "f"(second));
    return word;
  }

  template <int Count>
  static __device__ void store_levels(const float (&values)[Count], uint8_t* to) {
    if constexpr (Count < 4) {
      using Bytes = typename Word<Count>::Type;
      *reinterpret_cast<Bytes*>(to) = static_cast<Bytes>(pushed(0, values[0], values[Count - 1]));
    } else {
      Levels<Count> levels;
#pragma unroll
      for (int i = 0; i < Count; i += 4) {
        levels.lanes[i / 4] = pushed(pushed(0, values[i + 2], values[i + 3]), values[i], values[i + 1]);
      }
      copy_pack<Levels<Count>>(to, &levels);
    }
  }
};

}  // namespace wb
