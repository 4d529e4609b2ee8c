/* The vector functions that GCC and Clang derive from the width alone. portable.h says what each does. */
#ifndef WB_NATIVE_H
#define WB_NATIVE_H

#include "base.h"

typedef float wb_vector __attribute__((vector_size(4 * WB_LANES)));
typedef uint32_t wb_lanes32 __attribute__((vector_size(4 * WB_LANES)));
typedef int32_t wb_signed32 __attribute__((vector_size(4 * WB_LANES)));
typedef uint16_t wb_lanes16 __attribute__((vector_size(4 * WB_LANES)));
typedef float wb_unaligned __attribute__((vector_size(4 * WB_LANES), aligned(1), may_alias));

WB_INLINE wb_vector wb_load(const void *p) { return *(const wb_unaligned *)p; }
WB_INLINE void wb_store(void *p, wb_vector a) { *(wb_unaligned *)p = a; }
WB_INLINE wb_vector wb_splat32(int32_t x) {
  const wb_signed32 zero = {0};
  return (wb_vector)(zero + x);
}
WB_INLINE wb_vector wb_splat16(int x) {
  const wb_lanes16 zero = {0};
  return (wb_vector)(zero + (uint16_t)x);
}

WB_INLINE wb_vector wb_add(wb_vector a, wb_vector b) { return a + b; }
WB_INLINE wb_vector wb_sub(wb_vector a, wb_vector b) { return a - b; }
WB_INLINE wb_vector wb_mul(wb_vector a, wb_vector b) { return a * b; }
WB_INLINE wb_vector wb_div(wb_vector a, wb_vector b) { return a / b; }
WB_INLINE wb_vector wb_neg(wb_vector a) { return -a; }
WB_INLINE wb_vector wb_abs(wb_vector a) { return (wb_vector)((wb_lanes32)a & 0x7fffffffu); }
WB_INLINE wb_vector wb_unless_nan(wb_vector a, wb_vector b) {
  return (wb_vector)((wb_lanes32)a | (wb_lanes32)(b != b));
}
WB_INLINE wb_vector wb_blend(wb_lanes32 mask, wb_vector yes, wb_vector no) {
  return (wb_vector)((mask & (wb_lanes32)yes) | (~mask & (wb_lanes32)no));
}
WB_INLINE wb_vector wb_if_less(wb_vector a, wb_vector b, wb_vector yes, wb_vector no) {
  return wb_blend((wb_lanes32)(a < b), yes, no);
}
WB_INLINE wb_vector wb_if_less_equal(wb_vector a, wb_vector b, wb_vector yes, wb_vector no) {
  return wb_blend((wb_lanes32)(a <= b), yes, no);
}
WB_INLINE wb_vector wb_if_equal(wb_vector a, wb_vector b, wb_vector yes, wb_vector no) {
  return wb_blend((wb_lanes32)(a == b), yes, no);
}

WB_INLINE wb_vector wb_to_float(wb_vector a) { return __builtin_convertvector((wb_signed32)a, wb_vector); }
WB_INLINE wb_vector wb_add32(wb_vector a, wb_vector b) { return (wb_vector)((wb_lanes32)a + (wb_lanes32)b); }
WB_INLINE wb_vector wb_sub32(wb_vector a, wb_vector b) { return (wb_vector)((wb_lanes32)a - (wb_lanes32)b); }
WB_INLINE wb_vector wb_times32(wb_vector a, uint32_t factor) { return (wb_vector)((wb_lanes32)a * factor); }
WB_INLINE wb_vector wb_shift_right32(wb_vector a, int bits) { return (wb_vector)((wb_signed32)a >> bits); }
WB_INLINE wb_vector wb_add16(wb_vector a, wb_vector b) { return (wb_vector)((wb_lanes16)a + (wb_lanes16)b); }
WB_INLINE wb_vector wb_sub16(wb_vector a, wb_vector b) { return (wb_vector)((wb_lanes16)a - (wb_lanes16)b); }
WB_INLINE wb_vector wb_times16(wb_vector a, uint16_t factor) { return (wb_vector)((wb_lanes16)a * factor); }

#endif
