/* float16 and bfloat16, which are only stored: their bits are in a uint16_t. Ties round to even. */
#ifndef WB_HALVES_H
#define WB_HALVES_H

WB_INLINE float wb_float_of_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

WB_INLINE uint32_t wb_bits_of_float(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

WB_INLINE float wb_from_float16(uint16_t half) {
  const uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fffu;
  if (rest < 0x400) return wb_float_of_bits(sign | wb_bits_of_float((float)rest / 16777216.0f));
  return wb_float_of_bits(sign | ((rest << 13) + (rest >= 0x7c00 ? 0x70000000u : 0x38000000u)));
}

WB_INLINE uint16_t wb_to_float16(float x) {
  const uint32_t sign = wb_bits_of_float(x) >> 16 & 0x8000, rest = wb_bits_of_float(x) & 0x7fffffffu;
  if (rest >= 0x47800000u) return (uint16_t)(sign | (rest > 0x7f800000u ? 0x7e00 : 0x7c00));
  if (rest < 0x38800000u) return (uint16_t)(sign | (uint32_t)rintf(fabsf(x) * 16777216.0f));
  return (uint16_t)(sign | (rest - 0x38000000u + 0xfff + (rest >> 13 & 1)) >> 13);
}

WB_INLINE float wb_from_bfloat16(uint16_t half) { return wb_float_of_bits((uint32_t)half << 16); }

WB_INLINE uint16_t wb_to_bfloat16(float x) {
  const uint32_t bits = wb_bits_of_float(x);
  return (uint16_t)(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#endif
