/* Asking an x86 CPU what it has. This is compiled for the oldest of them. */
#ifndef WB_X86_H
#define WB_X86_H

#if !defined(__x86_64__) || !defined(__GNUC__)
#error "This network was generated for x86-64, with GCC or Clang. For others, use instructions=portable."
#endif

#include <cpuid.h>
#include <immintrin.h>

/* Whether it has AVX and FMA, the system saves the `registers` of XCR0, and CPUID's leaf 7 has the other bits. */
static inline int wb_x86_has(unsigned registers, unsigned in_ebx, unsigned in_ecx, unsigned in_subleaf_eax) {
  const unsigned fma_osxsave_avx = 1u << 12 | 1u << 27 | 1u << 28;
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & fma_osxsave_avx) != fma_osxsave_avx) return 0;
  __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if ((a & registers) != registers) return 0;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || (b & in_ebx) != in_ebx || (c & in_ecx) != in_ecx) return 0;
  return !in_subleaf_eax || (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & in_subleaf_eax));
}

#endif
