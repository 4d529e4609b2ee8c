/* The floats of a microcontroller, as vectors of one lane. The functions are those of the other instruction sets, and
   none of them calls the C library's mathematics. */
#ifndef WB_SCALAR_H
#define WB_SCALAR_H

#define WB_TARGET
#define WB_LANES 1
#define WB_HAS_MASKS

#include "base.h"

#undef WB_ALIGNED
#define WB_ALIGNED __attribute__((aligned(8)))

typedef union {
  float f;
  uint32_t i;
} wb_vector;

/* The core's header has checked the compiler's target. */
static inline int wb_cpu_is_supported(void) { return 1; }

WB_INLINE wb_vector wb_splat(float x) {
  wb_vector result;
  result.f = x;
  return result;
}
WB_INLINE wb_vector wb_splat32(int32_t x) {
  wb_vector result;
  result.i = (uint32_t)x;
  return result;
}
WB_INLINE wb_vector wb_load(const float *p) { return wb_splat(*p); }
WB_INLINE void wb_store(float *p, wb_vector a) { *p = a.f; }
WB_INLINE wb_vector wb_load_bytes(const uint8_t *p) { return wb_splat32(*p); }
WB_INLINE void wb_store_bytes(uint8_t *p, wb_vector a) { *p = (uint8_t)a.i; }
/* Part of one lane is nothing. */
#define wb_load_first(p, count) wb_splat(0.0f)
#define wb_store_first(p, a, count) ((void)0)

WB_INLINE wb_vector wb_add(wb_vector a, wb_vector b) { return wb_splat(a.f + b.f); }
WB_INLINE wb_vector wb_sub(wb_vector a, wb_vector b) { return wb_splat(a.f - b.f); }
WB_INLINE wb_vector wb_mul(wb_vector a, wb_vector b) { return wb_splat(a.f * b.f); }
WB_INLINE wb_vector wb_div(wb_vector a, wb_vector b) { return wb_splat(a.f / b.f); }
WB_INLINE wb_vector wb_neg(wb_vector a) { return wb_splat(-a.f); }
WB_INLINE wb_vector wb_abs(wb_vector a) { return wb_splat(__builtin_fabsf(a.f)); }
#ifdef __ARM_FP
WB_INLINE wb_vector wb_fma(wb_vector a, wb_vector b, wb_vector c) { return wb_splat(__builtin_fmaf(a.f, b.f, c.f)); }
WB_INLINE wb_vector wb_sqrt(wb_vector a) {
  __asm__("vsqrt.f32 %0, %0" : "+t"(a.f));
  return a;
}
#else
WB_INLINE wb_vector wb_fma(wb_vector a, wb_vector b, wb_vector c) { return wb_splat(a.f * b.f + c.f); }
WB_INLINE wb_vector wb_sqrt(wb_vector a) { return wb_splat(sqrtf(a.f)); }
#endif
/* Adding 2^23 leaves no bits for a fraction, and larger numbers have none. */
WB_INLINE wb_vector wb_round(wb_vector a) {
  const float size = __builtin_fabsf(a.f), large = 8388608.0f;
  return size < large ? wb_splat(__builtin_copysignf(size + large - large, a.f)) : a;
}
/* A NaN in `a` passes. */
WB_INLINE wb_vector wb_at_least(wb_vector a, wb_vector low) { return wb_splat(a.f < low.f ? low.f : a.f); }
WB_INLINE wb_vector wb_at_most(wb_vector a, wb_vector high) { return wb_splat(a.f > high.f ? high.f : a.f); }
/* `a`, or NaN where `b` is. */
WB_INLINE wb_vector wb_unless_nan(wb_vector a, wb_vector b) { return wb_splat(b.f != b.f ? b.f : a.f); }
WB_INLINE wb_vector wb_if_less(wb_vector a, wb_vector b, wb_vector yes, wb_vector no) {
  return wb_splat(a.f < b.f ? yes.f : no.f);
}
WB_INLINE wb_vector wb_if_less_equal(wb_vector a, wb_vector b, wb_vector yes, wb_vector no) {
  return wb_splat(a.f <= b.f ? yes.f : no.f);
}
WB_INLINE wb_vector wb_if_equal(wb_vector a, wb_vector b, wb_vector yes, wb_vector no) {
  return wb_splat(a.f == b.f ? yes.f : no.f);
}

WB_INLINE wb_vector wb_to_float(wb_vector a) { return wb_splat((float)(int32_t)a.i); }
/* To the nearest, and to the even one of two. It is for numbers of a few digits; NaN gives any integer. */
WB_INLINE wb_vector wb_to_integer(wb_vector a) { return wb_splat32((int32_t)(wb_splat(a.f + 12582912.0f).i - 0x4b400000u)); }
WB_INLINE wb_vector wb_times32(wb_vector a, uint32_t factor) { return wb_splat32((int32_t)(a.i * factor)); }

#include "vector.h"

#endif
