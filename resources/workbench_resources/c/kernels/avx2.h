/* AVX2 with FMA, and with WB_USES_DOT, AVX-VNNI. portable.h says what each function does. */
#ifndef WB_AVX2_H
#define WB_AVX2_H

#include "x86.h"

#define WB_TARGET __attribute__((target("avx2,fma")))
#define WB_LANES 8
#define WB_HAS_MASKS
#include "native.h"

static inline int wb_cpu_is_supported(void) { return wb_x86_has(0x6, 1u << 5, 0, WB_USES_DOT ? 1u << 4 : 0); }

WB_INLINE __m256i wb_mask(int count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
WB_INLINE wb_vector wb_load_first(const float *p, int count) { return _mm256_maskload_ps(p, wb_mask(count)); }
WB_INLINE void wb_store_first(float *p, wb_vector a, int count) {
  /* A masked store is microcoded on AMD's CPUs. */
  __m128 rest = _mm256_castps256_ps128(a);
  if (count & 4) {
    _mm_storeu_ps(p, rest);
    rest = _mm256_extractf128_ps(a, 1);
    p += 4;
  }
  if (count & 2) {
    _mm_storeu_si64(p, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
    p += 2;
  }
  if (count & 1) *p = _mm_cvtss_f32(rest);
}
WB_INLINE wb_vector wb_splat(float x) { return _mm256_set1_ps(x); }
WB_INLINE wb_vector wb_load_bytes(const uint8_t *p) { return (wb_vector)_mm256_cvtepu8_epi32(_mm_loadu_si64(p)); }
WB_INLINE wb_vector wb_load_bytes16(const uint8_t *p) {
  return (wb_vector)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)p));
}
WB_INLINE wb_vector wb_load_signed16(const int8_t *p) {
  return (wb_vector)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)p));
}
WB_INLINE void wb_store_bytes(uint8_t *p, wb_vector a) {
  const __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)a), _mm256_extracti128_si256((__m256i)a, 1));
  _mm_storeu_si64(p, _mm_packus_epi16(halves, halves));
}

WB_INLINE wb_vector wb_fma(wb_vector a, wb_vector b, wb_vector c) { return _mm256_fmadd_ps(a, b, c); }
WB_INLINE wb_vector wb_sqrt(wb_vector a) { return _mm256_sqrt_ps(a); }
WB_INLINE wb_vector wb_round(wb_vector a) { return _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
WB_INLINE wb_vector wb_at_least(wb_vector a, wb_vector low) { return _mm256_max_ps(low, a); }
WB_INLINE wb_vector wb_at_most(wb_vector a, wb_vector high) { return _mm256_min_ps(high, a); }
WB_INLINE wb_vector wb_to_integer(wb_vector a) { return (wb_vector)_mm256_cvtps_epi32(a); }

/* These are in assembly because the kernels use every register, and compilers that are left a choice spill sums. */
#define WB_HAS_DOT32
WB_INLINE wb_vector wb_dot32(wb_vector sum, wb_vector x, wb_vector w) {
  __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
  return sum;
}

WB_INLINE wb_vector wb_dot16(wb_vector sum, wb_vector x, wb_vector w) {
#if WB_USES_DOT
  __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
#else
  wb_vector pairs;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(pairs) : "x"(x), "x"(w));
#endif
  return sum;
}

/* Without VNNI, pairs of products are added in 16 bits. It is used only for weights that cannot overflow them. */
#define WB_HAS_DOT8
WB_INLINE wb_vector wb_dot8(wb_vector sum, wb_vector x, wb_vector w) {
#if WB_USES_DOT
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
#else
  static const wb_lanes16 ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  wb_vector pairs;
  __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
          : "+x"(sum), "=&x"(pairs)
          : "x"(x), "x"(w), "m"(ones));
#endif
  return sum;
}

#include "vector.h"

#endif
