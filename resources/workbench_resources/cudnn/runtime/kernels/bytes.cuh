// Quantized values, which are uint8 or fp8: rounding floats to them, and reading them back.
#pragma once

#include "kernels/primitives.cuh"

namespace wb {

// Consecutive quantized values in registers.
template <int Count>
using Bytes = Vector<uint32_t, (Count + 3) / 4>;

// Shifts `word` up by two bytes, and puts two saturated values below.
template <class Byte>
__device__ uint32_t pushed(uint32_t word, float first, float second) {
  if constexpr (std::is_same_v<Byte, Fp8>) return __byte_perm(Fp8::pair_of(first, second), word, 0x5410);
  asm("{\n.reg .s32 low, high;\ncvt.rni.s32.f32 low, %1;\ncvt.rni.s32.f32 high, %2;\n"
      "cvt.pack.sat.u8.s32.b32 %0, high, low, %0;\n}"
      : "+r"(word)
      : "f"(first), "f"(second));
  return word;
}

template <class Byte, int Count>
__device__ Bytes<Count> to_bytes(const float (&values)[Count]) {
  Bytes<Count> bytes;
#pragma unroll
  for (int i = 0; i < Count; i += 4) {
    bytes.lanes[i / 4] = pushed<Byte>(pushed<Byte>(0, values[i + 2], values[i + 3]), values[i], values[i + 1]);
  }
  return bytes;
}

template <class Byte, int Count>
__device__ void store_quantized(Byte* to, const float (&values)[Count]) {
  if constexpr (Count < 4) {
    *reinterpret_cast<Word<Count>*>(to) =
        static_cast<Word<Count>>(pushed<Byte>(0, values[0], values[Count - 1]));
  } else {
    const Bytes<Count> quantized = to_bytes<Byte>(values);
    copy_vector<Bytes<Count>>(to, &quantized);
  }
}

// Value `i` of the four in a word.
template <class Byte>
__device__ float value_in(uint32_t word, int i) {
  if constexpr (std::is_same_v<Byte, Fp8>) {
    const float2 two = Fp8::widened(static_cast<uint16_t>(word >> i / 2 * 16));
    return i % 2 ? two.y : two.x;
  } else {
    // As the low bits of 2^23, a byte becomes a float faster than by conversion.
    return __uint_as_float(__byte_perm(word, 0x4b000000, 0x7440 + i)) - 8388608.0f;
  }
}

}  // namespace wb
