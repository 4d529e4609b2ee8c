/* NEON on 64-bit Arm, and with WB_USES_DOT, its dot product. portable.h says what each function does. */
#ifndef WB_NEON_H
#define WB_NEON_H

#if !defined(__aarch64__) || !defined(__GNUC__) || defined(__ARM_BIG_ENDIAN)
#error "This network was generated for 64-bit Arm, with GCC or Clang. For others, use instructions=portable."
#endif

#include <arm_neon.h>
#if WB_USES_DOT && defined(__linux__)
#include <sys/auxv.h>
#endif

#if !WB_USES_DOT || defined(__ARM_FEATURE_DOTPROD)
#define WB_TARGET
#elif defined(__clang__)
#define WB_TARGET __attribute__((target("dotprod")))
#else
#define WB_TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#define WB_LANES 4
/* The dot product takes two signed numbers, so 128 is taken off each input. */
#define WB_BYTE_FLIP 0x80
#include "native.h"

/* Only Linux is asked. Every Arm CPU that macOS runs on has the dot product. */
static inline int wb_cpu_is_supported(void) {
#if WB_USES_DOT && defined(__linux__)
  return (getauxval(AT_HWCAP) >> 20 & 1) != 0;
#else
  return 1;
#endif
}

WB_INLINE wb_vector wb_splat(float x) { return vdupq_n_f32(x); }
WB_INLINE wb_vector wb_load_bytes(const uint8_t *p) {
  uint32_t word;
  memcpy(&word, p, sizeof word);
  return (wb_vector)vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(word)))));
}
WB_INLINE wb_vector wb_load_bytes16(const uint8_t *p) { return (wb_vector)vmovl_u8(vld1_u8(p)); }
WB_INLINE wb_vector wb_load_signed16(const int8_t *p) { return (wb_vector)vmovl_s8(vld1_s8(p)); }
WB_INLINE void wb_store_bytes(uint8_t *p, wb_vector a) {
  const uint16x4_t halves = vmovn_u32((uint32x4_t)a);
  const uint32_t word = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(halves, halves))), 0);
  memcpy(p, &word, sizeof word);
}

WB_INLINE wb_vector wb_fma(wb_vector a, wb_vector b, wb_vector c) { return vfmaq_f32(c, a, b); }
WB_INLINE wb_vector wb_sqrt(wb_vector a) { return vsqrtq_f32(a); }
WB_INLINE wb_vector wb_round(wb_vector a) { return vrndnq_f32(a); }
WB_INLINE wb_vector wb_at_least(wb_vector a, wb_vector low) { return vmaxq_f32(a, low); }
WB_INLINE wb_vector wb_at_most(wb_vector a, wb_vector high) { return vminq_f32(a, high); }
WB_INLINE wb_vector wb_to_integer(wb_vector a) { return (wb_vector)vcvtnq_s32_f32(a); }

WB_INLINE wb_vector wb_dot16(wb_vector sum, wb_vector x, wb_vector w) {
  const int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)x), vget_low_s16((int16x8_t)w));
  return wb_add32(sum, (wb_vector)vpaddq_s32(low, vmull_high_s16((int16x8_t)x, (int16x8_t)w)));
}

#if WB_USES_DOT
#define WB_HAS_DOT8
/* In assembly, because older Clangs declare the intrinsic only if the whole file is compiled for it. */
WB_INLINE wb_vector wb_dot8(wb_vector sum, wb_vector x, wb_vector w) {
  __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(w));
  return sum;
}
#endif

#include "vector.h"

#endif
