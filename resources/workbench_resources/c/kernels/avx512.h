/* AVX-512 F, DQ, BW and VL, and with WB_USES_DOT, VNNI. portable.h says what each function does. */
#ifndef WB_AVX512_H
#define WB_AVX512_H

#include "x86.h"

#define WB_TARGET __attribute__((target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")))
#define WB_LANES 16
#define WB_HAS_MASKS
#include "native.h"

/* The forms with no mask read a variable that is never set, which g++ 12 warns of. */
#define WB_ALL ((__mmask16)0xffff)

static inline int wb_cpu_is_supported(void) {
  return wb_x86_has(0xe6, 1u << 5 | 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31, WB_USES_DOT ? 1u << 11 : 0, 0);
}

WB_INLINE __mmask16 wb_mask(int count) { return (__mmask16)((1u << count) - 1); }
WB_INLINE wb_vector wb_load_first(const float *p, int count) { return _mm512_maskz_loadu_ps(wb_mask(count), p); }
WB_INLINE void wb_store_first(float *p, wb_vector a, int count) { _mm512_mask_storeu_ps(p, wb_mask(count), a); }
WB_INLINE wb_vector wb_splat(float x) { return _mm512_set1_ps(x); }
WB_INLINE wb_vector wb_load_bytes(const uint8_t *p) {
  return (wb_vector)_mm512_maskz_cvtepu8_epi32(WB_ALL, _mm_loadu_si128((const __m128i *)p));
}
WB_INLINE wb_vector wb_load_bytes16(const uint8_t *p) {
  return (wb_vector)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)p));
}
WB_INLINE wb_vector wb_load_signed16(const int8_t *p) {
  return (wb_vector)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)p));
}
WB_INLINE void wb_store_bytes(uint8_t *p, wb_vector a) {
  _mm_storeu_si128((__m128i *)p, _mm512_maskz_cvtepi32_epi8(WB_ALL, (__m512i)a));
}

WB_INLINE wb_vector wb_fma(wb_vector a, wb_vector b, wb_vector c) { return _mm512_fmadd_ps(a, b, c); }
WB_INLINE wb_vector wb_sqrt(wb_vector a) { return _mm512_maskz_sqrt_ps(WB_ALL, a); }
WB_INLINE wb_vector wb_round(wb_vector a) {
  return _mm512_maskz_roundscale_ps(WB_ALL, a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
WB_INLINE wb_vector wb_at_least(wb_vector a, wb_vector low) { return _mm512_maskz_max_ps(WB_ALL, low, a); }
WB_INLINE wb_vector wb_at_most(wb_vector a, wb_vector high) { return _mm512_maskz_min_ps(WB_ALL, high, a); }
WB_INLINE wb_vector wb_to_integer(wb_vector a) { return (wb_vector)_mm512_maskz_cvtps_epi32(WB_ALL, a); }

/* These are in assembly because the kernels use every register, and compilers that are left a choice spill sums. */
#define WB_HAS_DOT32
WB_INLINE wb_vector wb_dot32(wb_vector sum, wb_vector x, wb_vector w) {
  __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
  return sum;
}

WB_INLINE wb_vector wb_dot16(wb_vector sum, wb_vector x, wb_vector w) {
#if WB_USES_DOT
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#else
  wb_vector pairs;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(pairs) : "v"(x), "v"(w));
#endif
  return sum;
}

/* Without VNNI, pairs of products are added in 16 bits. It is used only for weights that cannot overflow them. */
#define WB_HAS_DOT8
WB_INLINE wb_vector wb_dot8(wb_vector sum, wb_vector x, wb_vector w) {
#if WB_USES_DOT
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#else
  const wb_vector ones = wb_splat16(1);
  wb_vector pairs;
  __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
          : "+v"(sum), "=&v"(pairs)
          : "v"(x), "v"(w), "v"(ones));
#endif
  return sum;
}

#include "vector.h"

#endif
