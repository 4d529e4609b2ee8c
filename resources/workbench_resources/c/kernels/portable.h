/* Vectors in plain C99, for any CPU and compiler. The other instruction sets have the same functions. */
#ifndef WB_PORTABLE_H
#define WB_PORTABLE_H

#define WB_TARGET
#define WB_LANES 4

#include "base.h"

/* Lanes of floats, of 32-bit integers, or twice as many of 16 bits. Integers wrap around. */
typedef union {
  float f[WB_LANES];
  uint32_t i[WB_LANES];
  uint16_t s[2 * WB_LANES];
} wb_vector;

#define WB_EACH(field, value)                                                                       \
  wb_vector result;                                                                                 \
  WB_UNROLL for (size_t n = 0; n < sizeof result / sizeof *result.field; ++n) result.field[n] = value; \
  return result

static inline int wb_cpu_is_supported(void) { return 1; }

WB_INLINE wb_vector wb_load(const void *p) {
  wb_vector result;
  memcpy(&result, p, sizeof result);
  return result;
}
WB_INLINE void wb_store(void *p, wb_vector a) { memcpy(p, &a, sizeof a); }
WB_INLINE wb_vector wb_splat(float x) { WB_EACH(f, x); }
WB_INLINE wb_vector wb_splat32(int32_t x) { WB_EACH(i, (uint32_t)x); }
WB_INLINE wb_vector wb_splat16(int x) { WB_EACH(s, (uint16_t)x); }
WB_INLINE wb_vector wb_load_bytes(const uint8_t *p) { WB_EACH(i, p[n]); }
WB_INLINE wb_vector wb_load_bytes16(const uint8_t *p) { WB_EACH(s, p[n]); }
WB_INLINE wb_vector wb_load_signed16(const int8_t *p) { WB_EACH(s, (uint16_t)p[n]); }
WB_INLINE void wb_store_bytes(uint8_t *p, wb_vector a) {
  for (int n = 0; n < WB_LANES; ++n) p[n] = (uint8_t)a.i[n];
}

WB_INLINE wb_vector wb_add(wb_vector a, wb_vector b) { WB_EACH(f, a.f[n] + b.f[n]); }
WB_INLINE wb_vector wb_sub(wb_vector a, wb_vector b) { WB_EACH(f, a.f[n] - b.f[n]); }
WB_INLINE wb_vector wb_mul(wb_vector a, wb_vector b) { WB_EACH(f, a.f[n] * b.f[n]); }
WB_INLINE wb_vector wb_div(wb_vector a, wb_vector b) { WB_EACH(f, a.f[n] / b.f[n]); }
WB_INLINE wb_vector wb_fma(wb_vector a, wb_vector b, wb_vector c) { WB_EACH(f, a.f[n] * b.f[n] + c.f[n]); }
WB_INLINE wb_vector wb_neg(wb_vector a) { WB_EACH(f, -a.f[n]); }
WB_INLINE wb_vector wb_abs(wb_vector a) { WB_EACH(f, fabsf(a.f[n])); }
WB_INLINE wb_vector wb_sqrt(wb_vector a) { WB_EACH(f, sqrtf(a.f[n])); }
WB_INLINE wb_vector wb_round(wb_vector a) { WB_EACH(f, rintf(a.f[n])); }
/* A NaN in `a` passes. */
WB_INLINE wb_vector wb_at_least(wb_vector a, wb_vector low) { WB_EACH(f, a.f[n] < low.f[n] ? low.f[n] : a.f[n]); }
WB_INLINE wb_vector wb_at_most(wb_vector a, wb_vector high) { WB_EACH(f, a.f[n] > high.f[n] ? high.f[n] : a.f[n]); }
/* `a`, or NaN where `b` is. */
WB_INLINE wb_vector wb_unless_nan(wb_vector a, wb_vector b) { WB_EACH(f, b.f[n] != b.f[n] ? b.f[n] : a.f[n]); }
WB_INLINE wb_vector wb_if_less(wb_vector a, wb_vector b, wb_vector yes, wb_vector no) {
  WB_EACH(f, a.f[n] < b.f[n] ? yes.f[n] : no.f[n]);
}
WB_INLINE wb_vector wb_if_less_equal(wb_vector a, wb_vector b, wb_vector yes, wb_vector no) {
  WB_EACH(f, a.f[n] <= b.f[n] ? yes.f[n] : no.f[n]);
}
WB_INLINE wb_vector wb_if_equal(wb_vector a, wb_vector b, wb_vector yes, wb_vector no) {
  WB_EACH(f, a.f[n] == b.f[n] ? yes.f[n] : no.f[n]);
}

WB_INLINE wb_vector wb_to_float(wb_vector a) { WB_EACH(f, (float)(int32_t)a.i[n]); }
/* To the nearest, and to the even one of two. It is for numbers of a few digits; NaN gives any integer. */
WB_INLINE wb_vector wb_to_integer(wb_vector a) { WB_EACH(i, a.f[n] == a.f[n] ? (uint32_t)(int32_t)rintf(a.f[n]) : 0); }
WB_INLINE wb_vector wb_add32(wb_vector a, wb_vector b) { WB_EACH(i, a.i[n] + b.i[n]); }
WB_INLINE wb_vector wb_sub32(wb_vector a, wb_vector b) { WB_EACH(i, a.i[n] - b.i[n]); }
WB_INLINE wb_vector wb_times32(wb_vector a, uint32_t factor) { WB_EACH(i, a.i[n] * factor); }
WB_INLINE wb_vector wb_shift_right32(wb_vector a, int bits) { WB_EACH(i, (uint32_t)((int32_t)a.i[n] >> bits)); }
WB_INLINE wb_vector wb_add16(wb_vector a, wb_vector b) { WB_EACH(s, (uint16_t)(a.s[n] + b.s[n])); }
WB_INLINE wb_vector wb_sub16(wb_vector a, wb_vector b) { WB_EACH(s, (uint16_t)(a.s[n] - b.s[n])); }
WB_INLINE wb_vector wb_times16(wb_vector a, uint16_t factor) { WB_EACH(s, (uint16_t)(a.s[n] * (uint32_t)factor)); }
/* `sum` plus, in each lane, the dot product of the two signed numbers that `x` and `w` have there. Where
   WB_HAS_DOT8 is defined, wb_dot8 does so with four bytes, of which those of `x` are unsigned. */
WB_INLINE wb_vector wb_dot16(wb_vector sum, wb_vector x, wb_vector w) {
  WB_EACH(i, sum.i[n] + (uint32_t)((int32_t)(int16_t)x.s[2 * n] * (int16_t)w.s[2 * n]) +
                 (uint32_t)((int32_t)(int16_t)x.s[2 * n + 1] * (int16_t)w.s[2 * n + 1]));
}

#include "vector.h"

#endif
